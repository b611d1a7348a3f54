import type { Entry } from "../../actors/index.ts";

/** A test, or tests by field. Plain functions, because every stored entry passes through them on each read. */
type Shape = ((value: unknown) => boolean) | { readonly [field: string]: Shape };

const text: Shape = (value) => typeof value === "string";
const number: Shape = (value) => typeof value === "number";
/** As far as a Date reaches. */
const time: Shape = (value) => typeof value === "number" && Math.abs(value) <= 8.64e15;
const present: Shape = (value) => value !== undefined;
const maybe =
  (shape: Shape): Shape =>
  (value) =>
    value === undefined || fits(value, shape);
const listOf =
  (shape: Shape): Shape =>
  (value) =>
    Array.isArray(value) && value.every((item) => fits(item, shape));

const kind: Shape = (value) =>
  ["approval", "input", "external", "outcome_unknown", "timer", "signal"].includes(value as string);
const usage = { inputTokens: number, outputTokens: number };
const question = {
  id: text,
  kind,
  tool: text,
  args: present,
  expiresAt: maybe(time),
  wakeAt: maybe(time),
  path: maybe(listOf(text)),
};
const moved = { at: time };
const ended = { at: time, error: { code: text, message: text } };

/** What the fold and the views rely on. The values that entries carry are checked when they are decoded. */
const SHAPES: Partial<Record<Entry["type"], Shape>> = {
  "run.created": {
    at: time,
    agent: text,
    input: present,
    startAt: maybe(time),
    scopes: maybe(listOf(text)),
    parent: maybe({ id: text, path: listOf(text) }),
  },
  "run.claimed": { owner: text },
  "run.admitted": moved,
  "run.started": moved,
  "run.paused": moved,
  "run.woken": moved,
  "run.succeeded": moved,
  "run.failed": ended,
  "run.cancelled": ended,
  "run.rejected": ended,
  "run.expired": ended,
  "run.stopping": { ending: { type: text } },
  "step.started": { step: text },
  "step.finished": { step: text, status: text, ms: number },
  recorded: { key: text, model: maybe({ id: text, ms: number, usage }) },
  "call.waiting": { call: text, question },
  "call.lost": { call: text, question },
  "call.answered": { id: text, answer: present },
  "call.started": { call: text, tool: text, effect: text },
  "call.finished": { call: text, result: { content: text } },
  "call.retried": { call: text, retryAt: time },
  "wait.started": { call: text, question },
  "wait.ended": { id: text },
  "wait.withdrawn": { ids: listOf(text) },
  "signal.received": { name: text, answer: present, at: time },
  "call.keyed": { call: text, once: text },
  "call.inherited": { call: text, firstRun: text },
  "child.started": { child: text, id: text, agent: text },
  "child.asked": { child: text, questions: listOf(question) },
  "child.ended": { child: text, usage },
  "task.started": { task: text },
  "task.finished": { task: text, status: text },
};

function fits(value: unknown, shape: Shape): boolean {
  if (typeof shape === "function") return shape(value);
  if (typeof value !== "object" || value === null) return false;
  for (const field in shape) if (!fits((value as Record<string, unknown>)[field], shape[field] as Shape)) return false;
  return true;
}

export function isWhole(entry: { readonly type?: unknown; readonly at?: unknown } | null): boolean {
  if (typeof entry?.type !== "string" || (entry.at !== undefined && !fits(entry.at, time))) return false;
  return !Object.hasOwn(SHAPES, entry.type) || fits(entry, SHAPES[entry.type as Entry["type"]] as Shape);
}
