export { type CallStatus, callMachine } from "./call.ts";
export { type HealthStatus, healthMachine } from "./health.ts";
export { RUN_STATUSES, type RunStatus, runMachine } from "./run.ts";
export { type TaskStatus, taskMachine } from "./task.ts";
