export { type CallStatus, callMachine } from "./call.ts";
export { RUN_STATUSES, type RunStatus, runMachine } from "./run.ts";
