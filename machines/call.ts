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
    checked: { on: { "call.waiting": "waiting", "call.started": "running", "call.finished": "done" } },
    waiting: { on: { "call.answered": "checked" } },
    running: { on: { "call.finished": "done", "call.started": "running", "call.lost": "unknown" } },
    unknown: { on: { "call.answered": "checked" } },
    done: { type: "final" },
  },
});

export const initialCallStage = tabulate<CallStatus, CallTransition>(callMachine);
export type CallStage = typeof initialCallStage;

/** `lost` means that the attempt gave no result either way: it timed out, or its connection dropped. */
export type Failure = "failed" | "lost";

/** What follows an attempt that gave no result: another attempt, an error for the caller, or finding out. */
export function onFailedAttempt(
  effect: Effect,
  failure: Failure,
  retriesMade: number,
  retriesAllowed: number,
): "retry" | "report" | "find_out" {
  if (effect === "write") return failure === "lost" ? "find_out" : "report";
  if (retriesMade < (failure === "lost" ? Math.max(retriesAllowed, 1) : retriesAllowed)) return "retry";
  // A model that is told of a failure calls again, and that call would have a new idempotency key.
  return failure === "lost" && effect === "idempotent" ? "find_out" : "report";
}
