import type { Effect } from "../../machines/call.ts";
import { type ErrorInfo, isTroupeError, messageOf, TroupeError } from "../../machines/error.ts";
import { initialTaskStage, type TaskEnding, type TaskStage, type TaskTransition } from "../../machines/task.ts";
import type { Edges, Node } from "../../machines/topology.ts";
import type { Action } from "../calls/action.ts";
import type { Trial } from "../calls/attempt.ts";
import { perform } from "../calls/perform.ts";
import { refTo, reportOn, runChild, untilStoreWorks } from "../children/children.ts";
import { Seat } from "../dispatch/seat.ts";
import type { Encoded } from "../journal/entries.ts";
import type { Child } from "../journal/family.ts";
import type { RunState } from "../journal/run-state.ts";
import { itemId, itemsKey } from "../journal/task-results.ts";
import type { ChildRequest } from "../steps/executor.ts";
import type { MachineViews } from "../steps/machine-views.ts";
import { elapsedMs, hostOf, type RunContext, WAITING, type Waiting } from "../steps/run-context.ts";

/** What a task is given, as the journal has it. Each task decodes its own copy, so none can change another's. */
export interface TaskInputs {
  /** The task's name, with the item's place for one of a fan-out: `resize[3]`. */
  readonly id: string;
  /** The tasks whose results it may read. */
  readonly from: readonly string[];
  readonly item?: { readonly index: number; readonly value: Encoded } | undefined;
}

/** A task as the graph actor runs it. `Setting` is what its work needs to know of the run, which the actor only passes on. */
export interface TaskPlan<Setting = unknown> extends Edges {
  /** Says what it runs. A stored run refuses a graph in which this has changed. */
  readonly kind: string;
  readonly priority: number;
  when?: ((inputs: TaskInputs, context: RunContext) => unknown) | undefined;
  each?: ((inputs: TaskInputs, context: RunContext) => unknown) | undefined;
  /** Comes before the work of the task, or of each item. It may hold that up, or throw to fail it. */
  clear?(inputs: TaskInputs, context: RunContext, setting: Setting): Promise<Waiting | undefined> | undefined;
  readonly work:
    | { readonly effect: Effect; action(inputs: TaskInputs, context: RunContext, setting: Setting, seat: Seat): Action }
    | { request(inputs: TaskInputs, context: RunContext, setting: Setting): ChildRequest | Promise<ChildRequest> };
}

/** How far a task has got: its end, a pause, or the items that it fans out over. */
export type TaskProgress = TaskOutcome | Waiting | GraphTask[];

const ENDINGS: { readonly [Ending in TaskEnding]: `task.${Ending}` } = {
  succeeded: "task.succeeded",
  failed: "task.failed",
  skipped: "task.skipped",
  cancelled: "task.cancelled",
};

/** One task in one run of a graph, or one item of a task that fans out. */
export class GraphTask {
  readonly node: Node<TaskPlan>;
  readonly plan: TaskPlan;
  readonly id: string;
  inputs: TaskInputs;
  stage: TaskStage = initialTaskStage;
  /** For an item: the task that it is of. */
  readonly whole: GraphTask | undefined;
  /** For a task that has fanned out: its items, and how many of them have yet to end. */
  items: GraphTask[] | undefined;
  itemsLeft = 0;
  /** The first of its items to fail. */
  failure: ErrorInfo | undefined;
  /** Nothing needs its result any more. */
  unwanted = false;
  startedAt = 0;
  seat: Seat | undefined;
  /** The latest run of its function. */
  attempt: Trial | undefined;
  mayWithdraw = false;
  readonly #views: MachineViews | undefined;

  constructor(node: Node<TaskPlan>, inputs: TaskInputs, views: MachineViews | undefined, whole?: GraphTask) {
    this.#views = views;
    this.node = node;
    this.plan = node.task;
    this.id = inputs.id;
    this.inputs = inputs;
    this.whole = whole;
  }

  /** It has asked for a worker, and has yet to get one. */
  get isWaiting(): boolean {
    return this.seat !== undefined && this.stage.name === "ready" && !this.unwanted;
  }

  /** Says whether the task's machine allows the move. */
  move(transition: TaskTransition): boolean {
    const next = this.stage.after(transition);
    if (next) this.#views?.taskMoved(this.id, this.stage, transition);
    this.stage = next ?? this.stage;
    return next !== undefined;
  }

  /** Journals the outcome, and says whether the task's machine allowed it. */
  end(context: RunContext, { status, value, error, hasRun, isUnknown }: TaskOutcome): boolean {
    if (!this.move(ENDINGS[status])) return false;
    const ms = this.startedAt && elapsedMs(this.startedAt);
    context.add({ type: "task.finished", task: this.id, ms, status, value, error, hasRun, isUnknown });
    return true;
  }

  /** A child run takes its turn like a function. Where workers share a queue it waits there, for any of them. */
  whenSeated(context: RunContext, start: () => void): void {
    if ("request" in this.plan.work && hostOf(context).store.sharedQueue) return start();
    this.seat = new Seat(hostOf(context).scheduler, context.jobFor(this.id, this.plan.priority));
    this.seat.request(start);
  }

  /** The items that the journal has for a task that fans out. */
  itemsIn({ records }: RunState): GraphTask[] {
    const { id, from } = this.inputs;
    const items = records.get(itemsKey(id)) ?? [];
    return items.map(
      (value, index) =>
        new GraphTask(this.node, { id: itemId(id, index), from, item: { index, value } }, this.#views, this),
    );
  }

  async advance(context: RunContext, winner: string | undefined, setting: unknown): Promise<TaskProgress> {
    const { id, inputs, plan, whole } = this;
    const { work } = plan;
    if (context.run.stopping) return WAITING;
    if (!context.run.tasks.hasStarted(id)) {
      if (!whole && plan.when && !(await plan.when(inputs, context))) return { status: "skipped" };
      context.add({ type: "task.started", task: id, winner: whole ? undefined : winner });
    }
    if (plan.each && !whole) return this.#fanOut(context);
    const clearance = plan.clear?.(inputs, context, setting);
    if (clearance && (await clearance) === WAITING) return WAITING;
    if ("request" in work) return this.#runChild(context, await work.request(inputs, context, setting));

    const outcome = await perform(context, work.action(inputs, context, setting, this.seat as Seat), this);
    this.attempt = undefined;
    if (outcome === WAITING) return WAITING;
    if (outcome.type === "result") return this.#succeeded(outcome.value, context);
    if (this.unwanted && work.effect === "read") return CANCELLED;
    return { ...failed(outcome.error), isUnknown: outcome.isUnknown };
  }

  /** The list is journaled, so that the same items are there after a crash. */
  async #fanOut(context: RunContext): Promise<GraphTask[]> {
    const { id, inputs, plan } = this;
    if (!context.run.records.has(itemsKey(id))) {
      const list = await plan.each?.(inputs, context);
      const { maxTasks } = hostOf(context).settings;
      if (!Array.isArray(list)) throw new Error("Its `each` must give an array.");
      if (list.length > maxTasks)
        throw new TroupeError("FAN_OUT_LIMIT", `It has ${list.length} items, over the maxTasks of ${maxTasks}.`);
      const value = Array.from(list, (item, index) => context.codec.encode(item, `Item ${index}`));
      context.add({ type: "recorded", key: itemsKey(id), value });
    }
    return this.itemsIn(context.run);
  }

  async #runChild(context: RunContext, request: ChildRequest): Promise<TaskOutcome | Waiting> {
    if (this.unwanted) return CANCELLED;
    const child = await runChild(context, this.id, request, this.seat).catch((error): Waiting => {
      // A cancel that overtakes the child's start takes its id.
      if (this.unwanted) return WAITING;
      throw error;
    });
    if (child === WAITING) return WAITING;
    if (child.status === "SUCCEEDED") return this.#succeeded(child.output, context);
    return this.unwanted && child.status === "CANCELLED" ? CANCELLED : { status: "failed", error: child.error };
  }

  /** Stops what can be stopped without harm: a read at once, a child after its writes, and a write not at all. */
  async interrupt(context: RunContext): Promise<void> {
    const { work } = this.plan;
    if ("effect" in work && work.effect !== "read") return;
    this.attempt?.abort(new TroupeError("CANCELLED", "The task is no longer needed."));
    await this.stopChildren(context);
  }

  liveChildren(run: RunState): Child[] {
    return run.family.madeBy(this.id).filter(({ status }) => status !== "ended");
  }

  /** Each first finishes the writes that it has under way. */
  async stopChildren(context: RunContext): Promise<void> {
    const stop = async (child: Child): Promise<void> => {
      await context.commit();
      const ended = await untilStoreWorks(context, () =>
        hostOf(context).executor.cancel(refTo(child, context.run), true),
      );
      if (child.status !== "ended") context.add(reportOn(child, ended, context.codec));
    };
    await Promise.all(this.liveChildren(context.run).map(stop));
  }

  #succeeded(result: unknown, { codec }: RunContext): TaskOutcome {
    try {
      return { status: "succeeded", value: codec.encode(result, `Task "${this.id}" has run, but its result`) };
    } catch (error) {
      return { ...failed(error), hasRun: true };
    }
  }
}

export interface TaskOutcome {
  readonly status: TaskEnding;
  readonly value?: Encoded;
  readonly error?: ErrorInfo;
  readonly hasRun?: boolean;
  readonly isUnknown?: boolean;
}

export const CANCELLED: TaskOutcome = { status: "cancelled" };
export const WITHDRAWN: TaskOutcome = { status: "cancelled", hasRun: false };

export function failureOfItem(id: string, outcome: TaskOutcome | undefined): ErrorInfo | undefined {
  return outcome?.error && { ...outcome.error, message: `${id}: ${outcome.error.message}` };
}

export function failed(error: unknown): TaskOutcome {
  return {
    status: "failed",
    error: { code: isTroupeError(error) ? error.code : "TASK_FAILED", message: messageOf(error) },
  };
}

export function failureOfRace(candidates: readonly string[], ended: ReadonlyMap<string, TaskOutcome>): TaskOutcome {
  const reasons = candidates.map((name) => `${name}: ${ended.get(name)?.error?.message ?? "skipped"}`);
  return failed(`None of the tasks that it waits for succeeded (${reasons.join("; ")}).`);
}

export function failureOfGraph(task: string, outcome: TaskOutcome | undefined): TroupeError {
  const { code, message } = outcome?.error ?? {};
  return new TroupeError(
    "TASK_FAILED",
    `Task "${task}" failed${code === "TASK_FAILED" ? "" : ` with ${code}`}: ${message}`,
  );
}
