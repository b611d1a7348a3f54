export { type CallStatus, type CallTransition, callMachine } from "./call.ts";
export { type HealthStatus, type HealthTransition, healthMachine } from "./health.ts";
export { type Activity, type Ending, RUN_STATUSES, type RunStatus, runMachine, type Transition } from "./run.ts";
export { type TaskEnding, type TaskStatus, type TaskTransition, taskMachine } from "./task.ts";
