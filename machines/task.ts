import { setup } from "xstate";
import { tabulate } from "./table.ts";

export type TaskEnding = "succeeded" | "failed" | "skipped" | "cancelled";
export type TaskStatus = "blocked" | "ready" | "running" | "paused" | TaskEnding;
export type TaskTransition = "task.opened" | "task.started" | "task.paused" | "task.woken" | `task.${TaskEnding}`;

/** The life of one task of a graph. It can start only through `ready`, and only its gate leads there. */
export const taskMachine = setup({
  types: { events: {} as { type: TaskTransition } },
}).createMachine({
  id: "task",
  initial: "blocked",
  states: {
    blocked: {
      on: { "task.opened": "ready", "task.skipped": "skipped", "task.failed": "failed", "task.cancelled": "cancelled" },
    },
    ready: { on: { "task.started": "running", "task.cancelled": "cancelled" } },
    running: {
      on: {
        "task.paused": "paused",
        "task.succeeded": "succeeded",
        "task.skipped": "skipped",
        "task.failed": "failed",
        "task.cancelled": "cancelled",
      },
    },
    paused: { on: { "task.woken": "ready", "task.cancelled": "cancelled" } },
    succeeded: { type: "final" },
    failed: { type: "final" },
    skipped: { type: "final" },
    cancelled: { type: "final" },
  },
});

export const initialTaskStage = tabulate<TaskStatus, TaskTransition>(taskMachine);
export type TaskStage = typeof initialTaskStage;
