import { TroupeError } from "./error.ts";
import type { TaskEnding } from "./task.ts";

/** A task as far as order goes. Tasks with no edge between them may run side by side. */
export interface Edges {
  readonly name: string;
  /** MUST_BEFORE: it waits for all of these. */
  readonly after: readonly string[];
  /** WAIT_ANY: it waits for the first of these to succeed. */
  readonly afterAny: readonly string[];
  readonly optional: boolean;
}

interface Node<Task extends Edges> {
  readonly task: Task;
  /** Its place among the tasks, and so that of its gate. */
  readonly place: number;
  /** Who waits for it, and whether for it alone among others. */
  readonly waiters: { readonly node: Node<Task>; readonly any: boolean }[];
}

/** A graph's tasks and edges, checked. One serves every run of the graph. */
export class Topology<Task extends Edges = Edges> {
  readonly tasks = new Map<string, Task>();
  readonly nodes = new Map<string, Node<Task>>();
  /** The tasks that wait for nothing. */
  readonly roots: string[] = [];

  /** Throws INVALID_DEFINITION, naming the tasks, for an unknown name or a cycle. */
  constructor(tasks: readonly Task[], what: string) {
    const refuse = (reason: string): TroupeError => new TroupeError("INVALID_DEFINITION", `${what}: ${reason}.`);
    for (const task of tasks) {
      if (this.tasks.has(task.name)) throw refuse(`two tasks are named "${task.name}"`);
      this.tasks.set(task.name, task);
      this.nodes.set(task.name, { task, place: this.nodes.size, waiters: [] });
    }
    for (const node of this.nodes.values()) {
      const { task } = node;
      const names = [...task.after, ...task.afterAny];
      if (names.length === 0) this.roots.push(task.name);
      if (new Set(names).size < names.length) throw refuse(`task "${task.name}" waits twice for the same task`);
      for (const [index, name] of names.entries()) {
        const waiters = this.nodes.get(name)?.waiters;
        if (!waiters) throw refuse(`task "${task.name}" waits for "${name}", and there is no such task`);
        waiters.push({ node, any: index >= task.after.length });
      }
    }
    const cycle = this.#findCycle();
    if (cycle) throw refuse(`its tasks wait for each other in a cycle: ${cycle.join(" → ")}`);
  }

  /** Peels off the tasks that can be put in order. Each that is left waits for another that is left. */
  #findCycle(): string[] | undefined {
    const left = new Map([...this.tasks].map(([name, task]) => [name, task.after.length + task.afterAny.length]));
    const free = [...this.roots];
    for (const name of free) {
      left.delete(name);
      for (const { node } of this.nodes.get(name)?.waiters ?? []) {
        const { task } = node;
        const waits = (left.get(task.name) ?? 0) - 1;
        left.set(task.name, waits);
        if (waits === 0) free.push(task.name);
      }
    }
    const path = new Set<string>();
    let name = left.keys().next().value;
    while (name !== undefined && !path.has(name)) {
      path.add(name);
      const { after = [], afterAny = [] } = this.tasks.get(name) ?? {};
      name = [...after, ...afterAny].find((other) => left.has(other));
    }
    return name === undefined ? undefined : [...[...path].slice([...path].indexOf(name)), name];
  }
}

/** What the end of one task means for another, or for the graph. */
export interface Consequence {
  readonly type: "open" | "skip" | "fail" | "drop" | "fail_graph";
  readonly task: string;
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
  ended: boolean;
}

/** The gates of one run of a graph. Each edge is looked at a bounded number of times, so the whole is linear. */
export class Gates {
  readonly #topology: Topology;
  readonly #gates: Gate[] = [];

  constructor(topology: Topology) {
    this.#topology = topology;
    for (const { task, waiters } of topology.nodes.values()) {
      const { after, afterAny } = task;
      const passed = after.length + afterAny.length === 0;
      this.#gates.push({
        afterLeft: after.length,
        anyLeft: afterAny.length,
        anyFailed: false,
        winner: undefined,
        wanted: waiters.length,
        passed,
        ended: false,
      });
    }
  }

  start(): Consequence[] {
    return this.#topology.roots.map((task) => ({ type: "open", task }));
  }

  /** The first of the task's `afterAny` to succeed. */
  winnerFor(task: string): string | undefined {
    return this.#gate(task).winner;
  }

  /** A skipped task, and an optional one that failed, hold nobody up: they only give no result. */
  end(name: string, ending: TaskEnding): Consequence[] {
    const consequences: Consequence[] = [];
    const node = this.#node(name);
    const { task, waiters } = node;
    const own = this.#gateOf(node);
    own.ended = true;
    if (!own.passed) this.#abandon(task, consequences);

    const isIndispensable = waiters.length === 0 || waiters.some(({ node, any }) => !any && !this.#gateOf(node).ended);
    if (ending === "failed" && !task.optional && isIndispensable) return [{ type: "fail_graph", task: name }];

    for (const { node, any } of waiters) {
      const waiter = node.task;
      const gate = this.#gateOf(node);
      if (gate.passed) continue;
      if (!any) gate.afterLeft--;
      else if (gate.winner === undefined) this.#candidateEnded(waiter, name, ending, consequences);
      if (gate.afterLeft > 0 || (gate.anyLeft > 0 && gate.winner === undefined)) continue;
      gate.passed = true;
      // Even a task that will not run ends only after its `after`, since those behind it rely on that order.
      const canRun = gate.winner !== undefined || waiter.afterAny.length === 0;
      consequences.push({ type: canRun ? "open" : gate.anyFailed ? "fail" : "skip", task: waiter.name });
    }
    return consequences;
  }

  #candidateEnded(waiter: Edges, name: string, ending: TaskEnding, consequences: Consequence[]): void {
    const gate = this.#gate(waiter.name);
    gate.anyLeft--;
    gate.anyFailed ||= ending === "failed";
    if (ending !== "succeeded") return;
    gate.winner = name;
    this.#release(waiter.afterAny, consequences);
  }

  /** A task that ends before its gate opens no longer wants what it was waiting for. */
  #abandon(task: Edges, consequences: Consequence[]): void {
    const gate = this.#gate(task.name);
    gate.passed = true;
    this.#release(gate.winner === undefined ? [...task.after, ...task.afterAny] : task.after, consequences);
  }

  #release(names: readonly string[], consequences: Consequence[]): void {
    for (const task of names) {
      const gate = this.#gate(task);
      if (--gate.wanted === 0 && !gate.ended) consequences.push({ type: "drop", task });
    }
  }

  #gate(name: string): Gate {
    return this.#gateOf(this.#node(name));
  }

  #gateOf({ place }: Node<Edges>): Gate {
    return this.#gates[place] as Gate;
  }

  #node(name: string): Node<Edges> {
    return this.#topology.nodes.get(name) as Node<Edges>;
  }
}
