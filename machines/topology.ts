import { TroupeError } from "./error.ts";

/** A task as far as order goes. Tasks with no edge between them may run side by side. */
export interface Edges {
  readonly name: string;
  /** MUST_BEFORE: it waits for all of these. */
  readonly after: readonly string[];
  /** WAIT_ANY: it waits for the first of these to succeed. */
  readonly afterAny: readonly string[];
  readonly optional: boolean;
}

/** A task with its edges as pointers, so that a run of a large graph looks nothing up by name. */
export interface Node<Task extends Edges = Edges> {
  readonly task: Task;
  /** Its place among the tasks, and so that of its gate. */
  readonly place: number;
  after: readonly Node<Task>[];
  afterAny: ReadonlySet<Node<Task>> | undefined;
  /** The tasks that have it in their `after` or `afterAny`. */
  readonly waiters: Node<Task>[];
}

/** A graph's tasks and edges, checked. One serves every run of the graph. */
export class Topology<Task extends Edges = Edges> {
  readonly tasks = new Map<string, Task>();
  readonly nodes = new Map<string, Node<Task>>();
  /** The tasks that wait for nothing. */
  readonly roots: Node<Task>[] = [];

  /** Throws INVALID_DEFINITION, naming the tasks, for an unknown name or a cycle. */
  constructor(tasks: readonly Task[], what: string) {
    const refuse = (reason: string): TroupeError => new TroupeError("INVALID_DEFINITION", `${what}: ${reason}.`);
    for (const task of tasks) {
      if (this.tasks.has(task.name)) throw refuse(`two tasks are named "${task.name}"`);
      this.tasks.set(task.name, task);
      this.nodes.set(task.name, { task, place: this.nodes.size, after: [], afterAny: undefined, waiters: [] });
    }
    for (const node of this.nodes.values()) {
      const { task } = node;
      const names = [...task.after, ...task.afterAny];
      if (names.length === 0) this.roots.push(node);
      if (new Set(names).size < names.length) throw refuse(`task "${task.name}" waits twice for the same task`);
      const link = (name: string): Node<Task> => {
        const earlier = this.nodes.get(name);
        if (!earlier) throw refuse(`task "${task.name}" waits for "${name}", and there is no such task`);
        earlier.waiters.push(node);
        return earlier;
      };
      node.after = task.after.map(link);
      if (task.afterAny.length > 0) node.afterAny = new Set(task.afterAny.map(link));
    }
    const cycle = this.#findCycle();
    if (cycle) throw refuse(`its tasks wait for each other in a cycle: ${cycle.join(" → ")}`);
  }

  /** Peels off the tasks that can be put in order. Each that is left waits for another that is left. */
  #findCycle(): string[] | undefined {
    const left = new Map([...this.tasks].map(([name, task]) => [name, task.after.length + task.afterAny.length]));
    const free = this.roots.map(({ task }) => task.name);
    for (const name of free) {
      left.delete(name);
      for (const { task } of this.nodes.get(name)?.waiters ?? []) {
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
