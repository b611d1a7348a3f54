import TinyQueue from "tinyqueue";
import type { Node } from "../../machines/topology.ts";
import { paced, yieldIfOverdue } from "../dispatch/pace.ts";
import type { RunContext } from "../steps/run-context.ts";
import { GraphTask, type TaskPlan } from "./graph-task.ts";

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
      const pause = yieldIfOverdue();
      if (pause) await pause;
      const batch = this.#seated.slice();
      await paced(batch, (task) => this.#stopped || this.#graph.begin(task));
      this.#seated.splice(0, batch.length);
    }
  }
}

/** A task that has yet to do anything waits as its node, which costs the run nothing. */
export type Ready = GraphTask | Node<TaskPlan>;

/** The tasks of one priority, in the order in which they came. */
interface Lane {
  readonly priority: number;
  readonly tasks: (Ready | undefined)[];
  next: number;
}

/**
 * A graph's tasks whose gates are open: higher priority first, then arrival. The scheduler is asked for a worker only
 * for a task that could be the next to get one, so its heap stays small however wide the graph is.
 */
export class ReadyTasks {
  readonly #lanes = new Map<number, Lane>();
  readonly #order = new TinyQueue<Lane>([], (a, b) => b.priority - a.priority);
  /** Tasks that may still wait for a worker, the most urgent last. */
  readonly #waiting: GraphTask[] = [];

  get isEmpty(): boolean {
    return this.#order.length === 0;
  }

  add(task: Ready, priority: number): void {
    const known = this.#lanes.get(priority);
    if (known) return void known.tasks.push(task);
    const lane = { priority, tasks: [task], next: 0 };
    this.#lanes.set(priority, lane);
    this.#order.push(lane);
  }

  /** The task has asked for a worker and found none free. */
  holdBehind(task: GraphTask): void {
    this.#waiting.push(task);
  }

  /** Nothing, while a task that is at least as urgent waits for a worker. */
  take(): Ready | undefined {
    const lane = this.#order.peek();
    if (!lane) return undefined;
    while (this.#waiting.at(-1)?.isWaiting === false) this.#waiting.pop();
    if (lane.priority <= (this.#waiting.at(-1)?.plan.priority ?? Number.NEGATIVE_INFINITY)) return undefined;

    const task = lane.tasks[lane.next];
    lane.tasks[lane.next++] = undefined;
    if (lane.next === lane.tasks.length) this.#lanes.delete((this.#order.pop() as Lane).priority);
    return task;
  }
}
