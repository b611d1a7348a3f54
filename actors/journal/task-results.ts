import type { ErrorInfo } from "../../machines/error.ts";
import type { TaskEnding } from "../../machines/task.ts";
import type { Codec, Encoded, RecordKey, TaskEntry } from "./entries.ts";

export function itemId(task: string, index: number): string {
  return `${task}[${index}]`;
}

/** The record that holds the list over which a task fans out. */
export function itemsKey(task: string): RecordKey<Encoded[]> {
  return `items:${task}`;
}

export interface EndedTask {
  readonly status: TaskEnding;
  readonly value?: Encoded;
  readonly error?: ErrorInfo;
  /** True if it failed only because its result could not be stored. False if it was cancelled before its effect. */
  readonly hasRun?: boolean;
  readonly ms: number;
}

/** The fold of a run's entries about its graph's tasks, or its workflow's steps. */
export class TaskResults {
  /** For each task that has started, the first of its `afterAny` to succeed. One that succeeds with none is let go. */
  readonly #started = new Map<string, string | undefined>();
  /** In the order in which they ended. */
  readonly ended = new Map<string, EndedTask>();
  /** For a workflow: its steps in the order in which they began, each with where its end stands among the run's entries. */
  readonly order = new Map<string, number | undefined>();
  /** Those of its steps that have yet to end. */
  readonly unfinished = new Set<string>();

  apply(entry: TaskEntry, order?: number): void {
    const { task } = entry;
    if (order !== undefined) {
      this.order.set(task, entry.type === "task.finished" ? order : undefined);
      if (entry.type === "task.finished") this.unfinished.delete(task);
      else this.unfinished.add(task);
    }
    if (entry.type === "task.started") return void this.#started.set(task, entry.winner);
    if (this.ended.has(task)) return;
    this.ended.set(task, entry);
    if (entry.status === "succeeded" && this.winnerFor(task) === undefined) this.#started.delete(task);
  }

  hasStarted(task: string): boolean {
    return this.#started.has(task) || this.ended.get(task)?.status === "succeeded";
  }

  winnerFor(task: string): string | undefined {
    return this.#started.get(task);
  }

  /** A copy of what the task gave. One that fanned out gave the list of what its items did. */
  resultOf(task: string, codec: Codec): unknown {
    const { value } = this.ended.get(task) ?? {};
    if (value !== undefined) return codec.decode(value);
    const results: unknown[] = [];
    for (let item = this.ended.get(itemId(task, 0)); item; item = this.ended.get(itemId(task, results.length))) {
      results.push(codec.decode(item.value));
    }
    return results;
  }

  /** By name, the results of those of the tasks that succeeded. */
  resultsOf(tasks: Iterable<string>, codec: Codec): Record<string, unknown> {
    // With no prototype it starts as a hash table. A plain object would copy its layout for each of its first 1,000 keys.
    const results: Record<string, unknown> = Object.create(null);
    for (const task of tasks) {
      if (this.ended.get(task)?.status === "succeeded") results[task] = this.resultOf(task, codec);
      // Or a task named "constructor" would seem to have given a function.
      else if (task in Object.prototype) results[task] = undefined;
    }
    return Object.setPrototypeOf(results, Object.prototype);
  }
}
