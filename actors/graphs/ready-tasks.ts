import TinyQueue from "tinyqueue";
import type { Node } from "../../machines/topology.ts";
import type { GraphTask, TaskPlan } from "./graph-task.ts";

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
