import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { PendingKind, Question } from "../../actors/index.ts";
import { TroupeError } from "../../machines/error.ts";
import { codec } from "../base/codec.ts";
import { describeIssues } from "../base/validate.ts";
import { isPlainObject } from "./schema.ts";
import type { Tool } from "./tool.ts";

export type Approval = { approve: true; args?: unknown } | { approve: false; reason?: string };

export type Answer = Approval | { values: unknown } | { result: unknown } | { error: string } | { retry: true };

/** Answers by the ids of the pending items that they are for. */
export type Answers = Readonly<Record<string, Answer>>;

const result = z.strictObject({ result: z.unknown() }).refine((answer) => "result" in answer);
const error = z.strictObject({ error: z.string() });

const FORMS: Readonly<Partial<Record<PendingKind, readonly [z.ZodType, string]>>> = {
  approval: [
    z.union([
      z.strictObject({ approve: z.literal(true), args: z.unknown().optional() }),
      z.strictObject({ approve: z.literal(false), reason: z.string().optional() }),
    ]),
    "{ approve: true, args? } or { approve: false, reason? }",
  ],
  input: [z.strictObject({ values: z.record(z.string(), z.unknown()) }), "{ values }"],
  external: [z.union([result, error]), "{ result } or { error }"],
  outcome_unknown: [
    z.union([result, error, z.strictObject({ retry: z.literal(true) })]),
    "{ result }, { error } or { retry: true }",
  ],
};

/** @internal A wrong answer is refused before it is stored, so the question stays open for a right one. */
export async function checkAnswer(
  question: Question,
  answer: unknown,
  tool: (Pick<Tool, "check" | "input"> & Partial<Pick<Tool, "spec">>) | undefined,
): Promise<void> {
  const refuse = (reason: string): TroupeError =>
    new TroupeError(
      "INVALID_ANSWER",
      `The answer to "${question.id}" (${question.kind} for "${question.tool}") ${reason}.`,
    );
  const [form, expected] = FORMS[question.kind] ?? [z.never(), "left to the runtime"];
  if (!form.safeParse(answer).success) throw refuse(`must be ${expected}`);

  const { approve, args, values } = answer as { approve?: boolean; args?: unknown; values?: unknown };
  const change = approve && tool?.spec && (await changeSince(question, args, { check: tool.check, spec: tool.spec }));
  if (change) {
    throw new TroupeError(
      "INVALID_ANSWER",
      `"${question.tool}" has changed since "${question.id}" was asked: ${change}. The run stays paused. ` +
        "Approve it with `args` that suit the tool now, reject it, or resume it with the old code.",
    );
  }
  const checked =
    args !== undefined ? await tool?.check(args) : values !== undefined ? await tool?.input?.check(values) : undefined;
  if (checked?.issues) throw refuse(`does not suit the tool: ${describeIssues(checked.issues)}`);
}

// An approval is of what was shown. These are the checks that a deploy has not changed what that means.

type FieldPath = readonly string[];
type ArgFields = Readonly<Record<string, unknown>>;

/** Long enough for a default of "now" to move. */
const CLOCK_TICK_MS = 2;

/** @internal Why the tool, as it is now, would not run with what the approver saw or wrote. Nothing if it would. */
export async function changeSince(
  question: Question,
  edits: unknown,
  tool: Pick<Tool, "check" | "spec">,
): Promise<string | undefined> {
  const [before, schema] = JSON.parse(JSON.stringify([question.schema ?? {}, tool.spec.inputSchema]));
  const given = edits ?? codec.decode(question.args);
  const gone = Object.keys(Object(given)).find((name) => hasField(before, name) && !hasField(schema, name));
  if (gone !== undefined) return `it no longer takes "${gone}"`;
  if (edits !== undefined) return undefined;

  const now = await tool.check(given);
  if (now.issues) return `it no longer takes those arguments (${describeIssues(now.issues)})`;
  if (question.parsed === undefined) return undefined;
  const then = question.parsed === null ? given : codec.decode(question.parsed);
  if (isDeepStrictEqual(then, now.value)) return undefined;
  await sleep(CLOCK_TICK_MS);
  const again = await tool.check(given);
  // Under the same schema, a default that has moved goes by the clock.
  const counts = ([field = ""]: FieldPath): boolean =>
    Object.hasOwn(Object(given), field) || !isDeepStrictEqual(before, schema);
  const changed = differences(then, now.value, again.issues ? now.value : again.value, []).filter(counts);
  return changed.length > 0
    ? `it would now run with another ${changed.map((path) => `"${path.join(".")}"`).join(", ")}`
    : undefined;
}

function hasField(schema: object | undefined, name: string): boolean {
  return Object.hasOwn((schema as { properties?: ArgFields }).properties ?? {}, name);
}

/** The paths at which `now` is not as it was `then`. A default that differs `again`, such as a new id, is no change. */
function differences(then: unknown, now: unknown, again: unknown, path: FieldPath): FieldPath[] {
  if (isDeepStrictEqual(then, now)) return [];
  if (!hasParts(then) || !hasParts(now) || !hasParts(again)) return isDeepStrictEqual(now, again) ? [path] : [];
  const names = new Set([...Object.keys(then), ...Object.keys(now)]);
  return [...names].flatMap((name) => differences(then[name], now[name], again[name], [...path, name]));
}

function hasParts(value: unknown): value is ArgFields {
  return Array.isArray(value) || isPlainObject(value);
}
