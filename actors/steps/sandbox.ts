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
  readonly isTask?: boolean;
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
  /** Takes the place of a user's own pipeline step. */
  step(context: SandboxedRun, name: string, state: unknown): unknown;
  /** Sees each request before a model does, and gives the model to ask. */
  modelFor<Model>(context: SandboxedRun, key: string, model: Model, request: unknown): Promise<Model>;
  /** In a replay: what the old run recorded, in place of looking it up again. */
  recorded?<Value>(context: SandboxedRun, key: RecordKey<Value>): Promise<Value>;
}
