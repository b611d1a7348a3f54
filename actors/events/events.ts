import type { ErrorInfo } from "../../machines/error.ts";
import { isSettled, type RunStatus } from "../../machines/run.ts";
import type { TaskEnding } from "../../machines/task.ts";
import { type FeatureEntries, resultOf } from "../journal/entries.ts";
import { rootsPrefix } from "../journal/family.ts";
import type { Fact } from "../journal/journal.ts";
import { type FeatureEvents, type Presenter, WITHHELD } from "../journal/presenter.ts";
import type { Receipt } from "../journal/receipts.ts";
import { isRedacted, type Pending, type Run, toIsoTime, toPending, toRun } from "../journal/run.ts";
import type { RunState } from "../journal/run-state.ts";
import { taskNameOf } from "../journal/task-view.ts";
import type { Usage } from "../journal/usage.ts";

export interface ToolProgress {
  readonly message?: string;
  readonly done?: number;
  readonly total?: number;
}

/** Events that are never stored. Only those who are listening at the time get them. */
export type LiveEvent =
  | { readonly type: "text.delta"; readonly text: string }
  /** Drop the text so far. */
  | { readonly type: "text.reset" }
  | { readonly type: "reasoning.delta"; readonly text: string }
  /** Drop the reasoning so far. */
  | { readonly type: "reasoning.reset" }
  | ({ readonly type: "tool.progress"; readonly callId: string; readonly tool: string } & ToolProgress)
  /** Something went wrong that does not fail the run. */
  | ({ readonly type: "run.warned" } & ErrorInfo);

export type StoredEvent<Output> =
  | FeatureEntries[keyof FeatureEntries]
  | FeatureEvents[keyof FeatureEvents]
  | { readonly type: "run.status"; readonly status: RunStatus }
  | { readonly type: "run.recovered" }
  | { readonly type: "signal.received"; readonly name: string }
  | ({ readonly type: "run.warned" } & ErrorInfo)
  | { readonly type: "run.retried"; readonly error: ErrorInfo }
  | { readonly type: "run.steered"; readonly text: string }
  | { readonly type: "run.settled"; readonly run: Run<Output> }
  | { readonly type: "child.started"; readonly childId: string; readonly agent: string }
  | { readonly type: "task.started"; readonly task: string }
  | {
      readonly type: "task.finished";
      readonly task: string;
      readonly status: TaskEnding;
      readonly durationMs: number;
      readonly error?: ErrorInfo;
    }
  | { readonly type: "step.started"; readonly name: string }
  | ({ readonly type: "step.finished" } & Receipt)
  | { readonly type: "model.finished"; readonly model: string; readonly durationMs: number; readonly usage: Usage }
  | {
      readonly type: "model.retried";
      readonly model: string;
      readonly error: ErrorInfo;
      readonly attempt: number;
      readonly delayMs: number;
    }
  | { readonly type: "model.switched"; readonly model: string; readonly error: ErrorInfo; readonly to: string }
  | { readonly type: "tool.waiting"; readonly callId: string; readonly tool: string; readonly pending: Pending }
  | { readonly type: "tool.answered"; readonly pendingId: string; readonly answer: unknown; readonly by?: string }
  | { readonly type: "tool.started"; readonly callId: string; readonly tool: string; readonly args: unknown }
  | {
      readonly type: "tool.finished";
      readonly callId: string;
      readonly tool: string;
      readonly result: unknown;
      readonly isError: boolean;
      readonly durationMs: number;
    };

export type RunEvent<Output = unknown> = {
  readonly runId: string;
  /** Agent names, from the root down. */
  readonly path: readonly string[];
  /** On a child's events: the run at the top of its tree. */
  readonly rootId?: string;
} & (
  | (LiveEvent & { readonly id?: never; readonly at?: never })
  /**
   * A stored event's `id` is the same for every reader, and rises through the run. Among its parent's events, a
   * child's has it as `ownId` instead. `at` is when it happened, in ISO form.
   */
  | (StoredEvent<Output> & { readonly id?: number; readonly ownId?: number; readonly at?: string })
);

/** The place in the journal of the entry that an event tells of. */
export function positionOf(eventId: number): number {
  return Math.floor(eventId / 2);
}

export function addressed(event: LiveEvent, state: RunState): RunEvent {
  // Most events are these, and a literal costs a fraction of a copy.
  if (event.type === "text.delta" && !state.created.parent)
    return { runId: state.id, path: state.path, type: event.type, text: event.text };
  return Object.assign(addressOf(state), event);
}

function addressOf({ id, path, created }: RunState): Pick<RunEvent, "runId" | "path" | "rootId"> {
  return created.parent ? { runId: id, path, rootId: created.parent.root } : { runId: id, path };
}

/** The events that tell of a fact. `state` has the fact folded in. */
export function eventsOf(fact: Fact, state: RunState, presenter: Presenter): RunEvent[] {
  const events: StoredEvent<unknown>[] = [];
  const event = describe(fact, state, presenter);
  if (event) events.push(event);
  if (fact.after !== fact.before && isSettled(fact.after))
    events.push({ type: "run.settled", run: toRun(state, presenter) });
  // An entry gives two events at most.
  return events.map((body, i) =>
    Object.assign({ id: fact.position * 2 + i }, addressOf(state), body, { at: toIsoTime(fact.at) }),
  );
}

function describe(
  { entry, before, after }: Fact,
  state: RunState,
  presenter: Presenter,
): StoredEvent<unknown> | undefined {
  if (after.name !== before.name) return { type: "run.status", status: after.name };
  const { codec, views, redaction } = presenter;
  switch (entry.type) {
    case "run.created":
      return { type: "run.status", status: after.name };
    case "run.recovered":
      return { type: "run.recovered" };
    case "run.retried":
      return { type: "run.retried", error: { ...entry.error } };
    case "run.steered":
      return { type: "run.steered", text: isRedacted(state, redaction) ? WITHHELD : entry.text };
    case "child.started":
      return { type: "child.started", childId: entry.id, agent: entry.agent };
    case "task.started":
      return { type: "task.started", task: taskNameOf(state, entry.task) };
    case "task.finished": {
      const { status, ms, error } = entry;
      const task = taskNameOf(state, entry.task);
      return { type: "task.finished", task, status, durationMs: ms, ...(error && { error: { ...error } }) };
    }
    case "step.started":
      return { type: "step.started", name: entry.step };
    case "step.skipped":
      return { type: "step.finished", name: entry.step, status: "SKIPPED", durationMs: 0 };
    case "step.finished": {
      const { step, status, ms, note } = entry;
      return { type: "step.finished", name: step, status, durationMs: ms, ...(note !== undefined && { note }) };
    }
    case "recorded": {
      for (const { announces } of views) if (announces?.record === entry.key) return announces.eventOf(entry.value);
      const { model } = entry;
      return model && { type: "model.finished", model: model.id, durationMs: model.ms, usage: { ...model.usage } };
    }
    case "model.retried":
    case "model.switched": {
      const { ms: _, ...event } = entry;
      return { ...event, error: { ...entry.error } };
    }
    case "signal.received":
      return { type: "signal.received", name: entry.name };
    case "wait.ended":
      return entry.refusal && { type: "run.warned", ...entry.refusal };
    case "wait.started":
    case "call.waiting":
    case "call.lost": {
      const pending = toPending(
        { ...entry.question, id: rootsPrefix(state.created) + entry.question.id },
        state,
        codec,
      );
      return { type: "tool.waiting", callId: entry.call, tool: pending.tool, pending };
    }
    case "call.answered":
      return {
        type: "tool.answered",
        pendingId: rootsPrefix(state.created) + entry.id,
        answer: isRedacted(state, redaction) ? WITHHELD : codec.decode(entry.answer),
        ...(entry.by !== undefined && { by: entry.by }),
      };
    case "call.started":
      if (entry.isTask) return undefined;
      return {
        type: "tool.started",
        callId: entry.call,
        tool: entry.tool,
        args: codec.decode(entry.shown ?? entry.args),
      };
    case "call.finished": {
      const { isError = false } = entry.result;
      const result = entry.withheld ? WITHHELD : resultOf(entry.result, codec);
      return {
        type: "tool.finished",
        callId: entry.call,
        tool: entry.tool,
        result,
        isError,
        durationMs: entry.ms ?? 0,
      };
    }
    default:
      return levelOf(entry.type, presenter) && (structuredClone(entry) as FeatureEntries[keyof FeatureEntries]);
  }
}

/** The level at which a feature's entry is logged. No other type has one. */
export function levelOf(type: string, { views }: Presenter): "info" | "debug" | undefined {
  for (const { entries } of views) if (entries && type in entries) return entries[type as keyof FeatureEntries];
  return undefined;
}
