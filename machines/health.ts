import { setup } from "xstate";
import { tabulate } from "./table.ts";

export type HealthStatus = "unchecked" | "healthy" | "unhealthy";
export type HealthTransition = "check.passed" | "check.failed";

/** Whether a tool may be offered and called. One failure withdraws it, and one pass brings it back. */
export const healthMachine = setup({
  types: { events: {} as { type: HealthTransition } },
}).createMachine({
  id: "health",
  initial: "unchecked",
  states: {
    unchecked: { on: { "check.passed": "healthy", "check.failed": "unhealthy" } },
    healthy: { on: { "check.failed": "unhealthy" } },
    unhealthy: { on: { "check.passed": "healthy" } },
  },
});

export const initialHealthStage = tabulate<HealthStatus, HealthTransition>(healthMachine);
export type HealthStage = typeof initialHealthStage;
