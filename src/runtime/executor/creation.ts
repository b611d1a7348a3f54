import { createHash, randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import {
  type Created,
  type EventBus,
  type Lineage,
  overrideBudget,
  type Program,
  type RunState,
  type Traceable,
  tighterBudget,
} from "../../../actors/index.ts";
import { type ErrorInfo, TroupeError } from "../../../machines/error.ts";
import { codec, encodedBytes } from "../../base/codec.ts";
import type { Settings } from "../../base/settings.ts";
import { withoutQuotes } from "../../features/safety/redaction.ts";
import type { Message } from "../../models/model.ts";
import { contentOf } from "../../pipeline/conversation.ts";
import { type StepOptions, stepOptionsOf } from "../../pipeline/state.ts";
import type { EarlierMessage, RunOptions } from "./run-options.ts";

/** What a parent adds to a request. */
export interface ChildOptions {
  readonly parent?: Lineage;
  readonly follows?: string;
  readonly spawnedBy?: string;
  readonly retries?: number;
  readonly retryDelayMs?: number;
  readonly maxRetryDelayMs?: number;
  readonly watched?: boolean;
  readonly stepOptions?: StepOptions;
}

/** Ids begin with the time, so that a store's index grows at one end. */
export function newRunId(): string {
  const random = randomUUID();
  // Joined, because a template would keep its pieces, and the whole UUID, for as long as the id.
  return ["run_", Date.now().toString(36), random.slice(0, 8), random.slice(-12)].join("");
}

/** A request as a journal's first entry, and the reason to reject it if there is one. */
export function toCreated(
  program: Program,
  options: RunOptions & ChildOptions & { readonly input: unknown; readonly reading?: string },
  { maxInputBytes }: Settings,
): [Created, ErrorInfo | undefined] {
  const { input: given, attachments, answerOnly, history, parent } = options;
  if (given === undefined) throw new TroupeError("INVALID_OPTION", `A run of "${program.name}" needs an input.`);
  if ((options.whenBusy ?? options.replaces) !== undefined && options.sessionId === undefined) {
    const option = options.whenBusy ? "whenBusy" : "replaces";
    throw new TroupeError("INVALID_OPTION", `\`${option}\` is about a session. Give the run a \`sessionId\` too.`);
  }
  const { startAt, deadline } = options;
  if (startAt && deadline && deadline < startAt)
    throw new TroupeError("INVALID_OPTION", "The `deadline` is before `startAt`, so the run could never start.");
  const attached = attachments?.length ? { attachments } : options.stepOptions;
  const own = answerOnly ? { ...attached, answerOnly } : attached;
  const stepOptions = history?.length ? { ...own, conversation: history.map(toMessage), inputFollows: true } : own;
  const created: Created = {
    type: "run.created",
    at: Date.now(),
    agent: program.name,
    version: program.version,
    isWorkflow: program.isWorkflow,
    input: codec.encode(given, "The input"),
    source: parent ? "parent" : (options.source ?? "library"),
    parent,
    follows: options.follows,
    spawnedBy: options.spawnedBy,
    retries: options.retries,
    retryDelayMs: options.retryDelayMs,
    maxRetryDelayMs: options.maxRetryDelayMs,
    watched: options.reading !== undefined || options.watched || undefined,
    guarded: program.guarded || options.stepOptions?.heritage !== undefined || undefined,
    tenantId: options.tenantId,
    userId: options.userId,
    sessionId: options.sessionId,
    whenBusy: options.whenBusy === "queue" ? undefined : options.whenBusy,
    replaces: options.replaces,
    scopes: options.scopes,
    priority: options.priority,
    deadline: deadline?.getTime(),
    startAt: startAt && startAt.getTime() > Date.now() ? startAt.getTime() : undefined,
    timeoutMs: options.timeoutMs ?? program.timeoutMs,
    model: options.model,
    traceparent: options.traceparent,
    budget: (mayRaiseBudget(options) ? overrideBudget : tighterBudget)(program.budget, options.budget),
    partialOnTimeout: options.partialOnTimeout,
    metadata: options.metadata && codec.encode(options.metadata, "The metadata"),
    options: stepOptions && codec.encode(stepOptions, "The options"),
    // Set later, on a copy. If that added them, V8 would give each run's entry a hidden class of its own.
    fields: undefined,
    limits: undefined,
    notifies: undefined,
  };

  const bytes = encodedBytes(created.input) + encodedBytes(created.metadata) + encodedBytes(created.options);
  // A sub-task has its parent's input, which has been through the schema already.
  if (bytes <= maxInputBytes) {
    const { refusal, fields } = (options.stepOptions?.subTask ? undefined : program.accept(given)) ?? {};
    return [fields ? { ...created, fields } : created, refusal && created.guarded ? withoutQuotes(refusal) : refusal];
  }
  const digest = createHash("sha256")
    .update(JSON.stringify([created.input, created.options]))
    .digest("hex");
  const input = codec.encode(`[${bytes} bytes, not stored, sha256 ${digest}]`, "The input");
  return [
    { ...created, input, metadata: undefined, options: undefined },
    { code: "INPUT_TOO_LARGE", message: `The input has ${bytes} bytes, over the maxInputBytes of ${maxInputBytes}.` },
  ];
}

function toMessage({ role, content, attachments }: EarlierMessage): Message {
  if (role === "assistant") return { role, content };
  return { role, content: contentOf(content, attachments?.length ? attachments : undefined) };
}

/** A parent, or a caller from outside, can only lower the limits that an agent has. */
export function mayRaiseBudget({ parent, source = "library" }: RunOptions & ChildOptions): boolean {
  return !parent && (source === "library" || source === "cli");
}

export function checkSameRequest({ id, created: stored }: RunState, asked: Created): void {
  const same =
    stored.agent === asked.agent &&
    stored.tenantId === asked.tenantId &&
    stored.userId === asked.userId &&
    stored.sessionId === asked.sessionId &&
    stored.parent?.id === asked.parent?.id &&
    isDeepStrictEqual(stored.forkOf, asked.forkOf) &&
    // A parent that makes its request again after a crash means the same child, even if it now words it otherwise.
    (asked.parent !== undefined ||
      (isDeepStrictEqual(codec.decode(stored.input), codec.decode(asked.input)) &&
        isDeepStrictEqual(stepOptionsOf(stored).conversation, stepOptionsOf(asked).conversation) &&
        isDeepStrictEqual(stepOptionsOf(stored).attachments, stepOptionsOf(asked).attachments)));
  if (same) return;
  throw new TroupeError(
    "ID_CONFLICT",
    `Run "${id}" exists with another agent, tenant, user, session, input or attachments. Use a new id for a new request.`,
  );
}

/** The request with the trace context of whoever makes it, unless it has one. */
export function traced<Request extends Traceable>(request: Request, { observer }: EventBus): Request {
  return observer && !request.traceparent ? { ...request, traceparent: observer.traceparentFor(request) } : request;
}
