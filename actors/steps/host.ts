import type { Effect } from "../../machines/call.ts";
import type { Deadlines } from "../dispatch/deadlines.ts";
import type { ActorView } from "../dispatch/inspector.ts";
import type { Lease } from "../dispatch/lease.ts";
import type { Limits } from "../dispatch/limits.ts";
import type { Underway } from "../dispatch/pace.ts";
import type { Scheduler } from "../dispatch/scheduler.ts";
import type { EventBus } from "../events/bus.ts";
import type { Relay } from "../events/relay.ts";
import type { Codec, Created, Encoded } from "../journal/entries.ts";
import type { Journal } from "../journal/journal.ts";
import type { Ledgers } from "../journal/ledger.ts";
import type { Log } from "../journal/log.ts";
import type { Presenter } from "../journal/presenter.ts";
import type { RunState } from "../journal/run-state.ts";
import type { StoreConnection } from "../journal/store.ts";
import type { Sessions } from "../sessions/sessions.ts";
import type { RoutingExecutor } from "./executor.ts";
import type { Sandbox } from "./sandbox.ts";

export type RunLimits = Readonly<
  Record<
    | "leaseMs"
    | "maxRecoveries"
    | "maxRunBytes"
    | "maxInputBytes"
    | "maxDepth"
    | "maxChildren"
    | "maxSignals"
    | "maxRecursiveRuns"
    | "maxTasks",
    number
  >
>;

export interface EffectAttempt {
  readonly runId: string;
  readonly call: string;
  readonly name: string;
  readonly effect: Effect;
}

/** Stands round each write and idempotent call, so that a test can stop the process just before or after one. */
export type EffectProbe = (attempt: EffectAttempt, execute: () => unknown) => unknown;

/** What all the runs of one runtime share. */
export interface Host {
  readonly owner: string;
  readonly store: StoreConnection;
  readonly lease: Lease;
  readonly scheduler: Scheduler;
  readonly sessions: Sessions;
  readonly limits: Limits;
  readonly ledgers: Ledgers;
  readonly bus: EventBus;
  readonly relay: Relay;
  readonly codec: Codec;
  readonly presenter: Presenter;
  readonly log: Log;
  /** The supervisor, as an inspector shows it if there is one. */
  readonly view: ActorView | undefined;
  readonly programs: { calleeVersion(parent: Created, agent: string): string | null | undefined };
  readonly executor: RoutingExecutor;
  /** The runtime's settings. The actors read these of them, and the steps the rest. */
  readonly settings: RunLimits;
  /** Effects that are under way in this process, whether or not their runs still are. */
  readonly effects: Underway;
  readonly deadlines: Deadlines;
  readonly probe?: EffectProbe | undefined;
  readonly sandbox?: Sandbox | undefined;
  /** The state of a run that this process owns. */
  stateOf(id: string): RunState | undefined;
  /** Answers a run's question with a ruling that was made elsewhere, in the form that its user may see. */
  passRuling(id: string, question: string, answerFor: (userId: string | undefined) => Encoded): Promise<void>;
  /** The run has left its actor: with no error if it settled. */
  forget(journal: Journal, error: Error | undefined): void;
}
