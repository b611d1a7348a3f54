import type { ErrorInfo } from "../machines/error.ts";
import type { TaskStatus } from "../machines/task.ts";
import type { RunState } from "./run-state.ts";
import { itemId, itemsKey } from "./task-results.ts";

/** The record that holds a graph's tasks and edges as they were when its run began. */
export const SHAPE_KEY = "graph";

/** `kind` says what the task runs. The same kind and edges are the same task, whatever its code has become. */
export type TaskShape = readonly [name: string, kind: string, after: readonly string[], afterAny: readonly string[]];

export function shapeOf(run: RunState): readonly TaskShape[] | undefined {
  return run.records.get(SHAPE_KEY) as TaskShape[] | undefined;
}

/** Where one task of a run's graph stands. An item of a fan-out is listed after its task, as `name[0]`. */
export interface TaskView {
  readonly name: string;
  /** A task that has not started is `blocked`, whether by its gate or for want of a worker. */
  readonly status: Exclude<TaskStatus, "ready">;
  readonly after: readonly string[];
  readonly afterAny: readonly string[];
  readonly durationMs?: number;
  readonly error?: ErrorInfo;
  /** The child run of an agent or graph task. */
  readonly runId?: string;
}

export function taskViews(run: RunState, shape: readonly TaskShape[]): TaskView[] {
  const views: TaskView[] = [];
  for (const [name, , after, afterAny] of shape) {
    views.push(viewOf(run, name, [...after], [...afterAny]));
    const items = run.records.get(itemsKey(name)) as unknown[] | undefined;
    for (const index of items?.keys() ?? []) views.push(viewOf(run, itemId(name, index), [], []));
  }
  return views;
}

function viewOf(run: RunState, name: string, after: string[], afterAny: string[]): TaskView {
  const ended = run.tasks.ended.get(name);
  const child = run.family.children.get(name);
  const isPaused = child?.status === "paused" || run.calls.get(name)?.stage.name === "unknown";
  const unfinished = run.standing.stage.final
    ? "cancelled"
    : isPaused
      ? "paused"
      : run.tasks.started.has(name)
        ? "running"
        : "blocked";
  const view: { -readonly [Key in keyof TaskView]: TaskView[Key] } = {
    name,
    status: ended?.status ?? unfinished,
    after,
    afterAny,
  };
  if (ended) view.durationMs = ended.ms;
  if (ended?.error) view.error = { ...ended.error };
  if (child) view.runId = child.id;
  return view;
}

/** Marks a run of a graph as being of one task alone. */
export interface OnlyTask {
  /** The task, or the item of it, whose result is the run's output. */
  readonly id: string;
  readonly name: string;
  readonly from: readonly string[];
}
