import { type ErrorInfo, isTroupeError, messageOf, TroupeError } from "../../machines/error.ts";
import type { TaskEnding } from "../../machines/task.ts";
import type { Encoded } from "../journal/entries.ts";

export interface TaskOutcome {
  readonly status: TaskEnding;
  readonly value?: Encoded;
  readonly error?: ErrorInfo;
  readonly hasRun?: boolean;
  readonly isDoubtful?: boolean;
}

export const CANCELLED: TaskOutcome = { status: "cancelled" };
export const WITHDRAWN: TaskOutcome = { status: "cancelled", hasRun: false };

export function failureOfItem(id: string, outcome: TaskOutcome | undefined): ErrorInfo | undefined {
  return outcome?.error && { ...outcome.error, message: `${id}: ${outcome.error.message}` };
}

export function failed(error: unknown): TaskOutcome {
  return {
    status: "failed",
    error: { code: isTroupeError(error) ? error.code : "TASK_FAILED", message: messageOf(error) },
  };
}

export function failureOfRace(candidates: readonly string[], ended: ReadonlyMap<string, TaskOutcome>): TaskOutcome {
  const reasons = candidates.map((name) => `${name}: ${ended.get(name)?.error?.message ?? "skipped"}`);
  return failed(`None of the tasks that it waits for succeeded (${reasons.join("; ")}).`);
}

export function failureOfGraph(task: string, outcome: TaskOutcome | undefined): TroupeError {
  const { code, message } = outcome?.error ?? {};
  return new TroupeError(
    "TASK_FAILED",
    `Task "${task}" failed${code === "TASK_FAILED" ? "" : ` with ${code}`}: ${message}`,
  );
}
