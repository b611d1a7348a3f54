import type { TaskEnding } from "./task.ts";
import type { Edges, Node } from "./topology.ts";

/** What the end of one task means for another, or for the graph. */
export interface Consequence<Task extends Edges> {
  readonly type: "open" | "skip" | "fail" | "drop" | "fail_graph";
  readonly node: Node<Task>;
}

interface Gate {
  afterLeft: number;
  /** Candidates of its `afterAny` that have not ended. */
  anyLeft: number;
  anyFailed: boolean;
  winner: string | undefined;
  /** How many tasks still have a use for its result. */
  wanted: number;
  /** It has opened, or never will, so it has no more use for the tasks before it. */
  passed: boolean;
}

const ENDED: Readonly<Gate> = {
  afterLeft: 0,
  anyLeft: 0,
  anyFailed: false,
  winner: undefined,
  wanted: 0,
  passed: true,
};

/**
 * The gates of one run of a graph. Each edge is looked at a bounded number of times, so the whole is linear. A gate
 * is held only from when it is first touched until its task ends.
 */
export class Gates<Task extends Edges> {
  readonly #gates: (Gate | undefined)[];

  constructor(size: number) {
    this.#gates = new Array(size);
  }

  hasEnded({ place }: Node<Task>): boolean {
    return this.#gates[place] === ENDED;
  }

  /** The first of the task's `afterAny` to succeed, until the task itself ends. */
  winnerFor({ place }: Node<Task>): string | undefined {
    return this.#gates[place]?.winner;
  }

  /** A skipped task, and an optional one that failed, hold nobody up: they only give no result. */
  end(node: Node<Task>, ending: TaskEnding): Consequence<Task>[] {
    const consequences: Consequence<Task>[] = [];
    const { passed, winner } = this.#gateOf(node);
    this.#gates[node.place] = ENDED;
    // A task that ends before its gate opens no longer wants what it was waiting for.
    if (!passed) this.#release(node.after, consequences);
    if (!passed && winner === undefined) this.#release(node.afterAny, consequences);
    if (ending === "failed" && this.#isIndispensable(node)) return [{ type: "fail_graph", node }];

    for (const waiter of node.waiters) {
      const gate = this.#gateOf(waiter);
      if (gate.passed) continue;
      if (!waiter.afterAny?.has(node)) gate.afterLeft--;
      else if (gate.winner === undefined) {
        gate.anyLeft--;
        gate.anyFailed ||= ending === "failed";
        if (ending === "succeeded") {
          gate.winner = node.task.name;
          this.#release(waiter.afterAny, consequences);
        }
      }
      if (gate.afterLeft > 0 || (gate.anyLeft > 0 && gate.winner === undefined)) continue;
      gate.passed = true;
      // Even a task that will not run ends only after its `after`, since those behind it rely on that order.
      const canRun = gate.winner !== undefined || !waiter.afterAny;
      consequences.push({ type: canRun ? "open" : gate.anyFailed ? "fail" : "skip", node: waiter });
    }
    return consequences;
  }

  #isIndispensable(node: Node<Task>): boolean {
    const needsIt = (waiter: Node<Task>): boolean => !waiter.afterAny?.has(node) && !this.hasEnded(waiter);
    return !node.task.optional && (node.waiters.length === 0 || node.waiters.some(needsIt));
  }

  #release(nodes: Iterable<Node<Task>> | undefined, consequences: Consequence<Task>[]): void {
    for (const node of nodes ?? []) {
      if (!this.hasEnded(node) && --this.#gateOf(node).wanted === 0) consequences.push({ type: "drop", node });
    }
  }

  #gateOf({ place, after, afterAny, waiters }: Node<Task>): Gate {
    this.#gates[place] ??= {
      afterLeft: after.length,
      anyLeft: afterAny?.size ?? 0,
      anyFailed: false,
      winner: undefined,
      wanted: waiters.length,
      passed: after.length === 0 && !afterAny,
    };
    return this.#gates[place];
  }
}
