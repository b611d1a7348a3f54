import type { Effect } from "../../machines/call.ts";
import type { TroupeError } from "../../machines/error.ts";
import type { CallResult, Encoded, RecordKey } from "../journal/entries.ts";
import type { RunState } from "../journal/run-state.ts";

/** The part of a run's context that a sandbox uses. */
export interface SandboxedRun {
  readonly run: RunState;
  fail(error: TroupeError): TroupeError;
}

/** A call, as a sandbox is shown it. */
export interface SandboxCall {
  readonly call: string;
  readonly name: string;
  readonly effect: Effect;
  readonly args: Encoded;
  readonly shown?: Encoded | undefined;
  readonly once?: string | undefined;
  readonly isTask?: boolean;
  /** For a sub-agent or a handoff. */
  readonly agent?: string;
}

/** What a call came to in a sandbox. A tool's `stored` result has been through hooks and limits already. */
export type SandboxOutcome = (
  | { readonly type: "result"; readonly value: unknown }
  | { readonly type: "error"; readonly error: unknown }
) & { readonly stored?: CallResult | undefined };

/** Stands between a runtime and the world, for evals and replay. Each method may fail the run. */
export interface Sandbox {
  /** Gives what takes the call's place, or nothing to let it run. */
  standInFor(context: SandboxedRun, call: SandboxCall): (() => Promise<SandboxOutcome>) | undefined;
  /** Whether a call with this `once` key will only be given an earlier one's result, so that nobody is asked about it. */
  wasDone(run: RunState, once: string, call?: Pick<SandboxCall, "name" | "args">): boolean;
  /** Takes the place of a user's own pipeline step. */
  step(context: SandboxedRun, name: string, state: unknown): unknown;
  /** Sees each model and its request first, and gives those to go on with. */
  screen<Question>(context: SandboxedRun, key: string, question: Question): Question;
  /** In a replay. */
  readonly past?: Past;
}

/** What a replay knows of the stored runs that its own stand for. */
export interface Past {
  stateOf(run: RunState): RunState | undefined;
  /** In place of looking it up again. Fails the run if there is none. */
  recorded<Value>(context: SandboxedRun, key: RecordKey<Value>): Value;
}
