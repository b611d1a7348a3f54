import type { ErrorInfo } from "../../machines/error.ts";
import {
  type Codec,
  type Encoded,
  isSettledByRuntime,
  type PendingKind,
  type Question,
  type Source,
} from "./entries.ts";
import { type Presenter, type Redaction, type RunParts, WITHHELD } from "./presenter.ts";
import { type Receipt, toReceipt } from "./receipts.ts";
import type { RunState } from "./run-state.ts";
import { SHAPE_KEY, stepViews, type TaskView, taskViews } from "./task-view.ts";
import { NO_USAGE, type Usage } from "./usage.ts";

/** Something that a run waits to be told. Pass its `id` to `resume`, unless it is a timer or a signal. */
export interface Pending {
  readonly id: string;
  readonly kind: PendingKind;
  readonly tool: string;
  readonly args: unknown;
  /** Agent names, from the root down. */
  readonly path: readonly string[];
  /** A JSON Schema for what the answer may carry. */
  readonly schema?: object;
  readonly reason?: string;
  /** For an approval: what a person filled in for the same call. */
  readonly userInput?: unknown;
  /** For an external call: the run's own user may give its result. */
  readonly isClientSide?: true | undefined;
  /** For an unknown outcome, unless the call was another user's: the key that it was made with. */
  readonly idempotencyKey?: string;
  /** And when it began, in ISO form. */
  readonly startedAt?: string;
  /** In ISO form. If there is no answer by then, the run is cancelled. */
  readonly expiresAt?: string;
  /** In ISO form: when a timer ends, or a `receive` stops waiting. */
  readonly wakeAt?: string;
}

export interface UnknownEffect {
  readonly tool: string;
  readonly args: unknown;
}

export interface RunFacts extends RunParts {
  readonly id: string;
  readonly agent: string;
  /** That of the code which began it, if that had one. */
  readonly version?: string;
  readonly input: unknown;
  readonly source: Source;
  readonly tenantId?: string;
  readonly userId?: string;
  readonly sessionId?: string;
  /** The `model` option, if the run was given one. */
  readonly model?: string;
  readonly metadata?: Readonly<Record<string, unknown>>;
  /** In ISO form, as is `updatedAt`, the time of the latest change of status. */
  readonly createdAt: string;
  readonly updatedAt: string;
  /** In ISO form, if it was told to wait before it starts. */
  readonly startAt?: string;
  readonly pending: readonly Pending[];
  /** In ISO form: when the oldest pending item that needs a person was asked, if there is one. */
  readonly waitingSince?: string;
  /** Once the run has ended: the effects that may or may not have happened, because they were cut off or threw. */
  readonly unknownEffects: readonly UnknownEffect[];
  readonly usage: Usage & { readonly own: Usage };
  readonly steps: readonly Receipt[];
  /** Calls that overlap each count in full. The framework's time includes users' hooks and steps, and commits. */
  readonly timing: { readonly modelMs: number; readonly toolMs: number; readonly frameworkMs: number };
  /** For a graph, a workflow, or an agent whose work has been split into tasks. */
  readonly tasks?: readonly TaskView[];
  /** For a child run. */
  readonly parentId?: string;
  /** For a child run: the pending items for signals that it has stopped waiting for. */
  readonly withdrawn?: readonly string[];
  /** The runs that it has started. `key` is the call or task that each is for. */
  readonly children?: readonly { readonly id: string; readonly agent: string; readonly key: string }[];
  readonly forkOf?: { readonly id: string; readonly at?: number };
}

export type Run<Output = unknown> = RunFacts &
  (
    | { readonly status: "PENDING" | "READY" | "RUNNING" | "PAUSED"; readonly output?: never; readonly error?: never }
    | { readonly status: "SUCCEEDED"; readonly output: Output; readonly error?: never }
    /** A FAILED run's `output` is the text so far, where there is reason to keep it. */
    | { readonly status: "FAILED"; readonly output?: string; readonly error: ErrorInfo }
    | { readonly status: "CANCELLED" | "REJECTED" | "TIMEOUT"; readonly output?: never; readonly error: ErrorInfo }
  );

/** A run as callers see it. It shares nothing with the state, so they may do with it as they like. */
export function toRun(state: RunState, { codec, views, redaction }: Presenter): Run {
  const { created, usage } = state;
  const { stage } = state.standing;
  const open = state.open();
  const run: Record<string, unknown> = {
    id: state.id,
    agent: created.agent,
    status: stage.name,
    input: shownInput(state, codec, redaction),
    source: created.source,
    createdAt: toIsoTime(created.at),
    updatedAt: toIsoTime(state.updatedAt),
    pending: open.map(({ question }) => toPending(question, state, codec)),
    unknownEffects: stage.final ? unknownEffectsOf(state, codec) : [],
    usage: Object.assign({}, state.totalUsage, { own: { ...usage } }),
    steps: state.receipts.map(toReceipt),
    timing: { modelMs: state.modelMs, toolMs: state.toolMs, frameworkMs: state.frameworkMs },
  };
  const waitingSince = open.find(({ question }) => !isSettledByRuntime(question))?.at;
  if (waitingSince) run.waitingSince = new Date(waitingSince).toISOString();
  if (state.output !== undefined) run.output = isForParentOnly(state) ? WITHHELD : codec.decode(state.output);
  if (state.error) run.error = { ...state.error };
  if (created.version !== undefined) run.version = created.version;
  if (created.tenantId !== undefined) run.tenantId = created.tenantId;
  if (created.userId !== undefined) run.userId = created.userId;
  if (created.sessionId !== undefined) run.sessionId = created.sessionId;
  if (created.startAt !== undefined) run.startAt = new Date(created.startAt).toISOString();
  if (created.model !== undefined) run.model = created.model;
  if (created.metadata !== undefined) run.metadata = codec.decode(created.metadata);
  for (const { part } of views)
    if (part?.records.some((key) => state.records.has(key))) Object.assign(run, part.of(state, run));
  const shape = state.records.get(SHAPE_KEY);
  if (shape) run.tasks = taskViews(state, shape);
  else if (created.isWorkflow && state.pausesOften && !stage.final) defineLazily(run, "tasks", stepViews(state));
  else if (created.isWorkflow) run.tasks = stepViews(state)();
  const withdrawn = created.parent && state.hasWaits ? state.waits.withdrawn(stage.final) : undefined;
  if (withdrawn?.length) run.withdrawn = withdrawn;
  if (created.parent) run.parentId = created.parent.remoteId ?? created.parent.id;
  if (state.hasChildren)
    run.children = Array.from(state.family.children.values(), ({ id, agent, key }) => ({ id, agent, key }));
  if (created.forkOf) run.forkOf = { ...created.forkOf };
  return run as unknown as Run;
}

let lastTime = { ms: Number.NaN, iso: "" };

/** Formatting is slow, and runs and events that come together mostly ask for the same millisecond. */
export function toIsoTime(ms: number): string {
  if (ms !== lastTime.ms) lastTime = { ms, iso: new Date(ms).toISOString() };
  return lastTime.iso;
}

/** For a list that grows with each pause, and that few callers read. */
function defineLazily(target: object, field: string, make: () => unknown): void {
  let made: unknown;
  const set = (value: unknown): void => void Object.defineProperty(target, field, { value, writable: true });
  const get = (): unknown => {
    made ??= make();
    return made;
  };
  Object.defineProperty(target, field, { get, set, enumerable: true, configurable: true });
}

export function isRedacted({ created, records }: RunState, redaction: Redaction): boolean {
  return created.guarded === true || records.has(redaction.input);
}

/** Nothing while policies have yet to pass it, or if they never did. */
export function storedShownInput(state: RunState, redaction: Redaction): Encoded | undefined {
  return isRedacted(state, redaction) ? state.records.get(redaction.input) : state.created.input;
}

export function shownInput(state: RunState, codec: Codec, redaction: Redaction): unknown {
  const input = storedShownInput(state, redaction);
  return input === undefined ? WITHHELD : codec.decode(input);
}

/** A redacted child's answer has yet to pass its parent's checks, so only the parent reads it. */
export function isForParentOnly({ created: { guarded, parent } }: RunState): boolean {
  return guarded === true && parent !== undefined && parent.remoteId === undefined;
}

/** A run that was turned away before anything was stored. */
export function rejectedRun(id: string, agent: string, { code, message }: ErrorInfo): Run {
  const now = new Date().toISOString();
  return {
    id,
    agent,
    status: "REJECTED",
    error: { code, message },
    input: undefined,
    source: "parent",
    createdAt: now,
    updatedAt: now,
    pending: [],
    unknownEffects: [],
    usage: { ...NO_USAGE, own: { ...NO_USAGE } },
    steps: [],
    timing: { modelMs: 0, toolMs: 0, frameworkMs: 0 },
  };
}

export function toPending(
  { args, given, parsed, prints, expiresAt, wakeAt, ...question }: Question,
  state: RunState,
  codec: Codec,
): Pending {
  return {
    ...JSON.parse(JSON.stringify(question)),
    args: codec.decode(args),
    path: [...(question.path ?? state.path)],
    ...(given !== undefined && { userInput: (codec.decode(given) as { values: unknown }).values }),
    ...(expiresAt !== undefined && { expiresAt: new Date(expiresAt).toISOString() }),
    ...(wakeAt !== undefined && { wakeAt: new Date(wakeAt).toISOString() }),
  };
}

export function unknownEffectsOf(state: RunState, codec: Codec): UnknownEffect[] {
  const children = state.hasChildren ? [...state.family.children.values()] : [];
  const effects = [
    ...state.effects.unknown.values(),
    ...state.openEffects(),
    ...children.flatMap((child) => child.unknownEffects),
  ];
  return effects.map(({ tool, args }) => ({ tool, args: codec.decode(args) }));
}
