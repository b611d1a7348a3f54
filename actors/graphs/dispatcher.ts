import type { Node } from "../../machines/topology.ts";
import { breather, paced } from "../dispatch/pace.ts";
import type { RunContext } from "../steps/run-context.ts";
import { GraphTask, type TaskPlan } from "./graph-task.ts";
import { ReadyTasks } from "./ready-tasks.ts";

/** The graph, as far as its dispatcher calls on it. */
export interface Dispatching {
  /** The task whose gate has opened, unless it has ended since. */
  open(node: Node<TaskPlan>): GraphTask | undefined;
  /** The task has a worker, and its turn on the event loop. */
  begin(task: GraphTask): void;
  /** The task has got the worker that it waited for, so the next may ask for one. */
  seated(task: GraphTask): void;
}

/** Brings a graph's ready tasks to workers, within its `concurrency`. */
export class Dispatcher {
  readonly ready = new ReadyTasks();
  /** Tasks that are queued for a worker or under way. */
  readonly busy = new Set<GraphTask>();
  /** Those of them that have a worker, and have yet to begin. */
  readonly #seated: GraphTask[] = [];
  readonly #context: RunContext;
  readonly #concurrency: number;
  readonly #graph: Dispatching;
  #stopped = false;

  constructor(context: RunContext, concurrency: number, graph: Dispatching) {
    this.#context = context;
    this.#concurrency = concurrency;
    this.#graph = graph;
  }

  get isIdle(): boolean {
    return this.busy.size === 0 && this.ready.isEmpty;
  }

  dispatch(): void {
    // Journaling a task's end can stop the run, if it was waiting for that write.
    while (!this.#stopped && this.busy.size < this.#concurrency) {
      const next = this.ready.take();
      if (!next) return;
      const task = next instanceof GraphTask ? next : this.#graph.open(next);
      if (task && !task.unwanted) this.#seat(task);
    }
  }

  stop(): void {
    this.#stopped = true;
    for (const task of this.busy) task.seat?.leave();
  }

  #seat(task: GraphTask): void {
    this.busy.add(task);
    let hasWaited = false;
    task.whenSeated(this.#context, () => {
      // A worker that had been assigned to it may come after it is dropped.
      if (this.#stopped || task.unwanted) return task.seat?.leave();
      task.move("task.started");
      if (this.#seated.push(task) === 1) void this.#beginSeated();
      if (hasWaited && !this.#stopped && !this.ready.isEmpty) this.#graph.seated(task);
    });
    hasWaited = task.isWaiting;
    if (hasWaited) this.ready.holdBehind(task);
  }

  /** Tasks wait for the event loop with their workers in hand, which would otherwise go to less urgent work. */
  async #beginSeated(): Promise<void> {
    while (this.#seated.length > 0) {
      const pause = breather();
      if (pause) await pause;
      const batch = this.#seated.slice();
      await paced(batch, (task) => this.#stopped || this.#graph.begin(task));
      this.#seated.splice(0, batch.length);
    }
  }
}
