import { type Consequence, Gates } from "../../machines/gates.ts";
import type { Node, Topology } from "../../machines/topology.ts";
import { Actor, type Behaviour } from "../dispatch/actor.ts";
import { SHAPE_KEY, shapeOf, toShape } from "../journal/task-view.ts";
import type { RunContext } from "../steps/run-context.ts";
import { WAITING, type Waiting } from "../steps/run-context.ts";
import { Dispatcher } from "./dispatcher.ts";
import {
  CANCELLED,
  failed,
  failureOfGraph,
  failureOfItem,
  failureOfRace,
  GraphTask,
  type TaskOutcome,
  type TaskPlan,
  type TaskProgress,
  WITHDRAWN,
} from "./graph-task.ts";

export interface GraphPlan<Setting = unknown> {
  readonly topology: Topology<TaskPlan<Setting>>;
  /** The most tasks that may be under way at once. */
  readonly concurrency: number;
}

type SettledTask = [task: GraphTask, progress: TaskProgress, wakeUps: number];

type GraphMessage =
  | { readonly type: "graph.started" }
  /** The run has been given an answer, or is to stop. */
  | { readonly type: "journal.changed" }
  | { readonly type: "task.seated"; readonly task: string }
  | { readonly type: "task.settled"; readonly task: string };

/**
 * Runs a graph within a run, with the run's worker given back. It resolves once every task has ended, or with
 * WAITING once none can advance, and throws TASK_FAILED. The results are in the run's state.
 */
export function runGraph<Setting>(
  context: RunContext,
  plan: GraphPlan<Setting>,
  setting: Setting,
): Promise<Waiting | undefined> {
  if ((shapeOf(context.run)?.length ?? -1) < plan.topology.tasks.size)
    context.add({ type: "recorded", key: SHAPE_KEY, value: toShape(plan.topology.tasks) });
  context.onActivity?.("delegating");
  return context.idle(
    new Promise((resolve, reject) => new GraphActor(context, plan, setting, resolve, reject).start()),
  );
}

/** Starts each task the moment that its own gate opens. Tasks that the journal has as ended are not run again. */
class GraphActor implements Behaviour<GraphMessage> {
  readonly #context: RunContext;
  readonly #plan: GraphPlan;
  readonly #setting: unknown;
  readonly #gates: Gates<TaskPlan>;
  readonly #actor: Actor<GraphMessage>;
  /** By place. A task is here only from when it is first needed until it ends. */
  readonly #tasks: (GraphTask | undefined)[];
  readonly #dispatcher: Dispatcher;
  readonly #paused = new Set<GraphTask>();
  readonly #consequences: Consequence<TaskPlan>[] = [];
  /** What each `task.settled` in the mailbox tells of, in order. A result stays out of the message, and of inspectors. */
  readonly #settling: SettledTask[] = [];
  readonly #subscriptions: (() => void)[];
  readonly #resolve: (result: Waiting | undefined) => void;
  readonly #reject: (error: unknown) => void;
  #windingDown = false;
  #over = false;

  constructor(
    context: RunContext,
    plan: GraphPlan,
    setting: unknown,
    resolve: (result: Waiting | undefined) => void,
    reject: (error: unknown) => void,
  ) {
    this.#context = context;
    this.#plan = plan;
    this.#setting = setting;
    this.#gates = new Gates(plan.topology.nodes.size);
    this.#tasks = new Array(plan.topology.nodes.size);
    this.#dispatcher = new Dispatcher(context, plan.concurrency, {
      open: (node) => this.#opened(node),
      begin: (task) => this.#begin(task),
      seated: ({ id }) => this.#actor.send({ type: "task.seated", task: id }),
    });
    this.#resolve = resolve;
    this.#reject = reject;
    this.#subscriptions = [
      context.onStop((reason) => this.fault(reason)),
      context.onChange(() => this.#actor.send({ type: "journal.changed" })),
    ];
    this.#actor = new Actor(this, context.view?.child("graph"));
  }

  start(): void {
    this.#actor.send({ type: "graph.started" });
  }

  receive(message: GraphMessage): void {
    if (this.#over) return;
    switch (message.type) {
      case "graph.started":
        this.#replay();
        break;
      case "journal.changed":
        for (const task of this.#paused) this.#wake(task);
        break;
      case "task.seated":
        // The next task may now ask for a worker.
        break;
      case "task.settled":
        this.#settled(...(this.#settling.shift() as SettledTask));
        break;
    }
    if (this.#context.run.stopping) this.#windDown();
    // A list, not recursion: a chain of skipped tasks can be as long as the graph.
    for (const consequence of this.#consequences) this.#follow(consequence);
    if (this.#consequences.length > 0) this.#consequences.length = 0;
    this.#dispatcher.dispatch();
    if (this.#dispatcher.isIdle && this.#end()) this.#resolve(this.#paused.size > 0 ? WAITING : undefined);
  }

  fault(error: unknown): void {
    if (this.#end()) this.#reject(error);
  }

  /** Ended tasks pass through the gates in the order in which they ended, so every gate has the same winner again. */
  #replay(): void {
    const { roots, nodes } = this.#plan.topology;
    for (const node of roots) this.#consequences.push({ type: "open", node });
    for (const [id, { status }] of this.#context.run.tasks.ended) {
      const node = nodes.get(id);
      if (node) this.#expect(this.#gates.end(node, status));
    }
  }

  /** Nothing, once the task has ended. */
  #task(node: Node<TaskPlan>): GraphTask | undefined {
    if (this.#gates.hasEnded(node)) return undefined;
    this.#tasks[node.place] ??= new GraphTask(node, { id: node.task.name, from: node.task.after }, this.#context.views);
    return this.#tasks[node.place];
  }

  #expect(consequences: readonly Consequence<TaskPlan>[]): void {
    for (const consequence of consequences) this.#consequences.push(consequence);
  }

  #follow({ type, node }: Consequence<TaskPlan>): void {
    const { ended } = this.#context.run.tasks;
    if (type === "open") return this.#dispatcher.ready.add(node, node.task.priority);
    if (type === "fail_graph") {
      if (this.#windingDown) return;
      for (const task of this.#dispatcher.busy) if (task.mayWithdraw) task.end(this.#context, WITHDRAWN);
      throw failureOfGraph(node.task.name, ended.get(node.task.name));
    }
    const task = this.#task(node);
    if (!task) return;
    if (type === "drop") this.#drop(task);
    else this.#finish(task, type === "skip" ? { status: "skipped" } : failureOfRace(task.plan.afterAny, ended));
  }

  #opened(node: Node<TaskPlan>): GraphTask | undefined {
    const task = this.#task(node);
    if (!task?.move("task.opened")) return undefined;
    const winner = this.#gates.winnerFor(node);
    if (winner !== undefined) task.inputs = { id: task.id, from: [...task.plan.after, winner] };
    return task;
  }

  #queue(task: GraphTask, transition: "task.opened" | "task.woken"): void {
    if (task.move(transition)) this.#dispatcher.ready.add(task, task.plan.priority);
  }

  #begin(task: GraphTask): void {
    if (task.unwanted) return this.#await(task, Promise.resolve(WAITING));
    task.startedAt = performance.now();
    this.#await(task, task.advance(this.#context, this.#gates.winnerFor(task.node), this.#setting));
  }

  /** The worker is freed only after the tasks that follow are queued, so that they compete for it by priority. */
  #await(task: GraphTask, work: Promise<TaskProgress>): void {
    const { wakeUps } = this.#context.run;
    const { seat } = task;
    const settle = (progress: TaskProgress): void => {
      if (this.#over) this.#keepLate(task, progress);
      else {
        this.#settling.push([task, progress, wakeUps]);
        this.#actor.send({ type: "task.settled", task: task.id });
      }
      // The run itself needs a worker next.
      if (this.#over) seat?.passOn();
      else seat?.leave();
    };
    work.then(settle, (error) => settle(failed(error)));
  }

  /** The graph has failed. Until its run has stopped too, a result that comes in is not left unknown. */
  #keepLate(task: GraphTask, progress: TaskProgress): void {
    if (this.#context.isStopped || progress === WAITING || Array.isArray(progress)) return;
    if (progress.status === "succeeded") task.end(this.#context, progress);
  }

  #settled(task: GraphTask, progress: TaskProgress, wakeUps: number): void {
    this.#dispatcher.busy.delete(task);
    task.seat = undefined;
    if (Array.isArray(progress)) return this.#openItems(task, progress);
    if (progress !== WAITING)
      return task.unwanted ? this.#finishUnwanted(task, progress) : this.#finish(task, progress);
    if (task.unwanted) return this.#finishUnwanted(task, CANCELLED);
    task.move("task.paused");
    this.#paused.add(task);
    if (this.#context.run.wakeUps !== wakeUps) this.#wake(task);
  }

  #openItems(whole: GraphTask, items: GraphTask[]): void {
    const { ended } = this.#context.run.tasks;
    whole.items = items.filter(({ id }) => !ended.has(id));
    whole.failure = items.map(({ id }) => failureOfItem(id, ended.get(id))).find(Boolean);
    whole.itemsLeft = whole.items.length;
    if (whole.itemsLeft === 0) return this.#finishWhole(whole);
    for (const item of whole.items) {
      if (whole.unwanted || whole.failure) this.#drop(item);
      else this.#queue(item, "task.opened");
    }
  }

  #finish(task: GraphTask, outcome: TaskOutcome): void {
    if (!task.end(this.#context, outcome)) return;
    const { whole, node } = task;
    if (!whole) {
      this.#tasks[node.place] = undefined;
      return this.#expect(this.#gates.end(node, outcome.status));
    }

    if (outcome.error && !whole.failure) {
      whole.failure = failureOfItem(task.id, outcome);
      for (const item of whole.items ?? []) this.#drop(item);
    }
    if (--whole.itemsLeft === 0) this.#finishWhole(whole);
  }

  #finishWhole(whole: GraphTask): void {
    this.#finish(
      whole,
      whole.unwanted ? CANCELLED : whole.failure ? { status: "failed", error: whole.failure } : { status: "succeeded" },
    );
  }

  #drop(task: GraphTask): void {
    if (task.stage.final || task.unwanted) return;
    task.unwanted = true;
    if (task.items) return task.items.forEach((item) => void this.#drop(item));
    if (task.stage.name === "running") return void task.interrupt(this.#context).catch((error) => this.fault(error));

    task.seat?.leave();
    this.#paused.delete(task);
    this.#dispatcher.busy.delete(task);
    // An earlier walk may have left items paused or under way.
    const items = task.itemsIn(this.#context.run);
    if (items.length > 0) this.#openItems(task, items);
    else this.#finishUnwanted(task, CANCELLED);
  }

  /** It ends only after its children. The run's own ending would stop them too, but in the middle of a write. */
  #finishUnwanted(task: GraphTask, outcome: TaskOutcome): void {
    if (task.liveChildren(this.#context.run).length === 0) return this.#finish(task, outcome);
    this.#dispatcher.busy.add(task);
    task.stopChildren(this.#context).then(
      () => this.#await(task, Promise.resolve(outcome)),
      (error) => this.fault(error),
    );
  }

  /** The run is a loser in another graph. Its writes may finish, and nothing else goes on, or fails it meanwhile. */
  #windDown(): void {
    if (this.#windingDown) return;
    this.#windingDown = true;
    for (const node of this.#plan.topology.nodes.values()) this.#follow({ type: "drop", node });
  }

  #wake(task: GraphTask): void {
    this.#paused.delete(task);
    this.#queue(task, "task.woken");
  }

  /** Says whether this is the first time. */
  #end(): boolean {
    if (this.#over) return false;
    this.#over = true;
    for (const unsubscribe of this.#subscriptions) unsubscribe();
    this.#dispatcher.stop();
    this.#actor.stop();
    return true;
  }
}
