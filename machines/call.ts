import { setup } from "xstate";
import { tabulate } from "./table.ts";

export type CallStatus = "checked" | "waiting" | "running" | "unknown" | "done";
export type CallTransition = "call.waiting" | "call.answered" | "call.started" | "call.lost" | "call.finished";

/** What may be repeated when a call's outcome is not known. */
export type Effect = "read" | "idempotent" | "write";

/** The life of one call to a tool. An answer leads back to `checked`, so answered calls pass the same checks. */
export const callMachine = setup({
  types: { events: {} as { type: CallTransition } },
}).createMachine({
  id: "call",
  initial: "checked",
  states: {
    checked: {
      on: { "call.waiting": "waiting", "call.started": "running", "call.lost": "unknown", "call.finished": "done" },
    },
    waiting: { on: { "call.answered": "checked" } },
    running: { on: { "call.finished": "done", "call.started": "running", "call.lost": "unknown" } },
    unknown: { on: { "call.answered": "checked" } },
    done: { type: "final" },
  },
});

export const initialCallStage = tabulate<CallStatus, CallTransition>(callMachine);
export type CallStage = typeof initialCallStage;

/**
 * What an error says of an attempt. `refused`: the tool says that nothing happened. `lost`: it timed out, or its
 * connection dropped. `unclear`: any other error, before which it may have happened.
 */
export type Failure = "refused" | "lost" | "unclear";

/** What follows an attempt that gave no result: another attempt, an error for the caller, or finding out. */
export function onFailedAttempt(
  effect: Effect,
  failure: Failure,
  retriesMade: number,
  retriesAllowed: number,
): "retry" | "report" | "find_out" {
  if (effect === "write") return failure === "lost" ? "find_out" : "report";
  if (retriesMade < (failure === "lost" ? Math.max(retriesAllowed, 1) : retriesAllowed)) return "retry";
  return failure === "lost" && effect === "idempotent" ? "find_out" : "report";
}
