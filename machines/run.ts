import { setup } from "xstate";
import type { ErrorInfo } from "./error.ts";
import { tabulate } from "./table.ts";

export const RUN_STATUSES = [
  "PENDING",
  "READY",
  "RUNNING",
  "PAUSED",
  "SUCCEEDED",
  "FAILED",
  "CANCELLED",
  "REJECTED",
  "TIMEOUT",
] as const;

export type RunStatus = (typeof RUN_STATUSES)[number];

/** What a RUNNING run is busy with. The inspector shows it, and `status` hides it. */
export type Activity = "preparing" | "thinking" | "acting" | "delegating" | "finishing";

/** The transitions that end a run. */
export type Ending<Output = unknown> =
  | { readonly type: "run.succeeded"; readonly output?: Output }
  | {
      readonly type: "run.failed" | "run.cancelled" | "run.rejected" | "run.expired";
      readonly error: ErrorInfo;
      readonly output?: Output;
    };

export type Transition<Output = unknown> =
  | { readonly type: "run.admitted" | "run.started" | "run.woken" }
  | { readonly type: "run.paused"; readonly expiresAt?: number }
  | Ending<Output>;

/**
 * A run's lifecycle. It has no `invoke` and no `after`, because neither survives a restart: the journal holds
 * the transitions and the deadlines, and this machine says what they add up to.
 */
export const runMachine = setup({
  types: { events: {} as { type: Transition["type"] | Activity } },
}).createMachine({
  id: "run",
  initial: "PENDING",
  states: {
    PENDING: { on: { "run.admitted": "READY", "run.rejected": "REJECTED", "run.cancelled": "CANCELLED" } },
    READY: { on: { "run.started": "RUNNING", "run.expired": "TIMEOUT", "run.cancelled": "CANCELLED" } },
    RUNNING: {
      initial: "preparing",
      states: { preparing: {}, thinking: {}, acting: {}, delegating: {}, finishing: {} },
      on: {
        preparing: ".preparing",
        thinking: ".thinking",
        acting: ".acting",
        delegating: ".delegating",
        finishing: ".finishing",
        "run.paused": "PAUSED",
        "run.succeeded": "SUCCEEDED",
        "run.failed": "FAILED",
        "run.cancelled": "CANCELLED",
      },
    },
    PAUSED: {
      initial: "waiting",
      states: {
        waiting: { on: { "run.woken": "resuming" } },
        resuming: { on: { "run.started": "#run.RUNNING" } },
      },
      on: { "run.cancelled": "CANCELLED" },
    },
    SUCCEEDED: { type: "final" },
    FAILED: { type: "final" },
    CANCELLED: { type: "final" },
    REJECTED: { type: "final" },
    TIMEOUT: { type: "final" },
  },
});

export const initialStage = tabulate<RunStatus, Transition["type"]>(runMachine);

/** A place in the lifecycle: a status, and the inner state that the status hides. */
export type Stage = typeof initialStage;

/** True when the run will do nothing more by itself: it has ended, or waits for an answer. */
export function isSettled(stage: Stage): boolean {
  return stage.final || stage.inner === "waiting";
}
