import type { Entry, ModelCall } from "../journal/entries.ts";
import type { RunState } from "../journal/run-state.ts";

/** A model call that has been sent from this process and not answered. */
export interface OpenModelCall {
  readonly key: string;
  /** What it has used so far. */
  estimate(): ModelCall;
}

const open = new WeakMap<RunState, readonly OpenModelCall[]>();

export function openModelCall(run: RunState, call: OpenModelCall): void {
  open.set(run, [...(open.get(run) ?? []), call]);
}

export function closeModelCall(run: RunState, call: OpenModelCall): void {
  open.set(run, open.get(run)?.filter((other) => other !== call) ?? []);
}

/** A provider bills a call that is cut off, so a run that is stopped in the middle of one counts it before it ends. */
export function cutOffCalls(run: RunState): Entry[] {
  return (open.get(run) ?? [])
    .map((call) => ({ call, key: `cut_off:${call.key}` }))
    .filter(({ key }) => !run.records.has(key))
    .map(({ call, key }) => ({ type: "recorded", key, value: true, model: call.estimate() }));
}
