// A guarded run's journal holds text that its policies have not passed. These are the rules for what is shown of it.

import {
  type Encoded,
  isRedacted,
  type RecordKey,
  type Redaction,
  type RunState,
  type RunView,
} from "../../../actors/index.ts";
import type { ErrorInfo } from "../../../machines/error.ts";
import type { CitedSource, Message } from "../../models/model.ts";

export type PolicyPlace = "input" | "steering" | "answer" | "knowledge" | "memory" | "call" | "result" | "output";

declare module "../../../actors/index.ts" {
  interface FeatureEntries {
    /** It counts the matches, and leaves their text out. */
    "policy.matched": {
      readonly type: "policy.matched";
      readonly policy: string;
      readonly action: string;
      readonly place: PolicyPlace;
      readonly tool?: string;
      readonly count: number;
    };
  }
}

/** The record of the input as the policies left it. */
export const PASSED_INPUT_KEY: RecordKey<Encoded> = "policy:input";

/** The same for a conversation that the run was given. */
export const PASSED_CONVERSATION_KEY: RecordKey<Encoded<readonly Message[]>> = "policy:conversation";

/** The record of the sources that a reply cites, as the policies left them. */
export function passedSourcesKey(turn: number): RecordKey<Encoded<CitedSource[]>> {
  return `policy:sources:${turn}`;
}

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

export const safetyView: RunView = { entries: { "policy.matched": "info" } };

export const redaction: Redaction = { input: PASSED_INPUT_KEY, error: withoutQuotes };

/** A run may have come under policies after it was made, by a change of code or through its session. */
export function isUnderPolicies(run: RunState): boolean {
  return isRedacted(run, redaction);
}

export function withoutQuotes(error: ErrorInfo): ErrorInfo {
  const { code, message } = error;
  const colon = message.indexOf(": ");
  if (!QUOTING.has(code) || colon < 0) return error;
  return { code, message: `${message.slice(0, colon)}. The details are withheld, because the run is under policies.` };
}
