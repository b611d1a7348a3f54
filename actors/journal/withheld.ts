// A guarded run's journal holds text that its policies have not passed. These are the rules for what is shown of it.

import { type ErrorInfo, messageOf } from "../../machines/error.ts";
import type { Encoded } from "./entries.ts";
import type { RunState } from "./run-state.ts";

export const WITHHELD = "(withheld)";

/** The record of the input as the policies left it. */
export const PASSED_INPUT_KEY = "policy:input";

/** After its first colon, such an error's message is somebody's own words, which may quote anything. */
const QUOTING: ReadonlySet<string> = new Set([
  "INVALID_INPUT",
  "INVALID_OUTPUT",
  "INVALID_PLAN",
  "MODEL_REFUSED",
  "HOOK_FAILED",
  "DEPENDENCY_FAILED",
  "STEP_FAILED",
]);

/** A run may have come under policies after it was made, by a change of code or through its session. */
export function isUnderPolicies({ created, records }: RunState): boolean {
  return created.guarded === true || records.has(PASSED_INPUT_KEY);
}

export function shownInput(run: RunState): Encoded {
  if (!isUnderPolicies(run)) return run.created.input;
  const passed = run.records.get(PASSED_INPUT_KEY) as Encoded | undefined;
  return passed === undefined ? (WITHHELD as unknown as Encoded) : passed;
}

/** A child's answer has yet to pass its parent's policies, so only the parent reads it. */
export function isForParentOnly({ created: { guarded, parent } }: RunState): boolean {
  return guarded === true && parent !== undefined && parent.remoteId === undefined;
}

/** What users' code threw, for a log or an event. */
export function shownMessage(run: RunState, error: unknown): string {
  return isUnderPolicies(run) ? WITHHELD : messageOf(error);
}

export function withoutQuotes(error: ErrorInfo): ErrorInfo {
  const { code, message } = error;
  const colon = message.indexOf(": ");
  if (!QUOTING.has(code) || colon < 0) return error;
  return { code, message: `${message.slice(0, colon)}. The details are withheld, because the run is under policies.` };
}
