import type { RunState } from "./run-state.ts";

/** The record that holds a run's plan, once one has been accepted. */
export const INTENT_KEY = "intent";

/** What a run has set out to do. With no tasks, the request is simple and needs no graph. */
export interface Intent {
  readonly goal: string;
  readonly tasks: readonly SubTask[];
}

export interface SubTask {
  readonly name: string;
  readonly instructions: string;
  /** The sub-agent that does it. Without one, the run's own agent does, with `tools` alone. */
  readonly agent?: string | undefined;
  readonly tools: readonly string[];
  /** From 1 to 10. Of the tasks that are ready, the heaviest starts first. */
  readonly weight: number;
  readonly dependencies: readonly {
    readonly task: string;
    readonly kind: "MUST_BEFORE" | "WAIT_ANY" | "CAN_PARALLEL";
  }[];
}

export function intentOf(run: RunState): Intent | undefined {
  return run.records.get(INTENT_KEY) as Intent | undefined;
}
