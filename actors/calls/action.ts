import type { Effect } from "../../machines/call.ts";
import type { Encoded } from "../journal/entries.ts";
import type { Attempt, Trial } from "./attempt.ts";

/** What `reconcile` or a person says of a call whose outcome was not known. */
export type Ruling = { readonly result: unknown } | { readonly error: string } | { readonly retry: true };

/** A call to a user's function that may touch the outside world. */
export interface Action {
  /** Where the call stands in the run. It is the same after a crash, so the idempotency key is made from it. */
  readonly call: string;
  readonly name: string;
  readonly effect: Effect;
  readonly args: Encoded;
  /** What events show in place of `args`. */
  readonly shown?: Encoded | undefined;
  /** Fingerprints that stand in for that of `args`, where the schema or a person has added to those. */
  readonly prints?: readonly string[] | undefined;
  /** Names the effect for the whole store. */
  readonly once?: string | undefined;
  readonly isTask?: boolean;
  readonly timeoutMs: number;
  readonly retries: number;
  /** What to show a person in place of `args`. It is made only if the outcome is unknown. */
  describe?(): Encoded;
  /** Absent for a call that the run's caller makes. */
  execute?(trial: Trial): unknown;
  reconcile?: ((trial: Trial) => unknown) | undefined;
}

/** What a call comes to. */
export type CallOutcome = Attempt & {
  /** It ended in an error, and may have happened all the same. */
  readonly isDoubtful?: boolean;
  /** It was not made, because another call had been. Of another user's, or one that is forgotten, no more is told. */
  readonly earlier?: { readonly isTold: boolean; readonly args?: Encoded | undefined };
};

export function toAttempt(ruling: Exclude<Ruling, { retry: true }>): Attempt {
  return "error" in ruling ? { type: "error", error: ruling.error } : { type: "result", value: ruling.result };
}
