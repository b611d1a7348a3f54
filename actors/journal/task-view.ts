import type { ErrorInfo } from "../../machines/error.ts";
import type { TaskStatus } from "../../machines/task.ts";
import type { Edges } from "../../machines/topology.ts";
import type { RecordKey } from "./entries.ts";
import type { RunState } from "./run-state.ts";
import { itemId, itemsKey } from "./task-results.ts";

/** The record that holds a graph's tasks and edges as they were when its run began, or when the graph last gained tasks. */
export const SHAPE_KEY: RecordKey<TaskShape[]> = "graph";

/** `kind` says what the task runs. The same kind and edges are the same task, whatever its code has become. */
export type TaskShape = readonly [name: string, kind: string, after: readonly string[], afterAny: readonly string[]];

type Tasks = ReadonlyMap<string, Edges & { readonly kind: string }>;

const shapes = new WeakMap<Tasks, readonly TaskShape[]>();

/** One record serves every run of a graph. */
export function toShape(tasks: Tasks): readonly TaskShape[] {
  const shape =
    shapes.get(tasks) ??
    Array.from(tasks.values(), ({ name, kind, after, afterAny }): TaskShape => [name, kind, after, afterAny]);
  shapes.set(tasks, shape);
  return shape;
}

export function shapeOf(run: RunState): readonly TaskShape[] | undefined {
  return run.records.get(SHAPE_KEY);
}

/** Where one task of a run's graph stands, or one step of its workflow. An item of a fan-out is listed after its task, as `name[0]`. */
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
  for (const { 0: name, 2: after, 3: afterAny } of shape) {
    const whole = viewOf(run, name, copyOf(after), copyOf(afterAny));
    // Only a task that has no value of its own can have fanned out.
    const list = run.tasks.ended.get(name)?.value === undefined && run.records.get(itemsKey(name));
    if (!list) {
      views.push(whole);
      continue;
    }
    const items = list.map((_, index) => viewOf(run, itemId(name, index), [], []));
    const isHeldUp = whole.status === "running" && items.some(({ status }) => status === "paused");
    views.push(isHeldUp ? { ...whole, status: "paused" } : whole);
    for (const item of items) views.push(item);
  }
  return views;
}

function copyOf(names: readonly string[]): string[] {
  return names.length === 0 ? [] : [...names];
}

/** The call that a workflow's own function is. Its children and waits have their places under it. */
export const WORKFLOW_CALL = "workflow";

/** A step may have any name, and some characters have meanings in ids. */
export function stepIdOf(name: string): string {
  return name.replace(
    /[%[#/]|^w(?=orkflow$)/g,
    (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`,
  );
}

/** What callers know a task by. A run that a workflow starts goes by its key, or else as `run #1` or `spawn #1`. */
export function taskNameOf({ created }: RunState, id: string): string {
  if (!created.isWorkflow || !/[%#]/.test(id)) return id;
  const [, method = "run", place] = /^workflow(?:#(spawn))?#(.*)$/s.exec(id) ?? [];
  if (place === undefined) return decodeURIComponent(id);
  return place.startsWith("=") ? decodeURIComponent(place.slice(1)) : `${method} #${place}`;
}

export function stepView(run: RunState, id: string): TaskView {
  return { ...viewOf(run, id, [], []), name: taskNameOf(run, id) };
}

/**
 * A workflow's steps and the runs that it has started, in the order in which they began. The function gives them as
 * they stand now, whenever it is called: a step that has ended never changes.
 */
export function stepViews(run: RunState): () => TaskView[] {
  const { order, unfinished } = run.tasks;
  const { size } = order;
  const now = new Map(Array.from(unfinished, (id) => [id, stepView(run, id)]));
  return () => [...order.keys()].slice(0, size).map((id) => now.get(id) ?? stepView(run, id));
}

function viewOf(run: RunState, name: string, after: string[], afterAny: string[]): TaskView {
  const ended = run.tasks.ended.get(name);
  const child = run.hasChildren && run.family.children.get(name);
  const unfinished =
    ended || run.standing.stage.final
      ? "cancelled"
      : isPaused(run, name)
        ? "paused"
        : run.tasks.hasStarted(name)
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

function isPaused(run: RunState, task: string): boolean {
  const children = [run.family.children.get(task) ?? run.family.madeBy(task)].flat();
  if (run.hasWaits && [...(run.waits.of(task) ?? [])].some(({ asked }) => asked && asked.answer === undefined))
    return true;
  const stage = run.calls.get(task)?.stage.name;
  return stage === "unknown" || stage === "waiting" || children.some(({ status }) => status === "paused");
}

/** Marks a run of a graph as being of one task alone. */
export interface OnlyTask {
  /** The task, or the item of it, whose result is the run's output. */
  readonly id: string;
  readonly name: string;
  readonly from: readonly string[];
}
