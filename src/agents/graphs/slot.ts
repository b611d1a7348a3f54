import type { z } from "zod";
import {
  itemsKey,
  type RunState,
  shapeOf,
  stepView,
  type TaskInputs,
  type TaskView,
  taskNameOf,
  taskViews,
} from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import { codec } from "../../base/codec.ts";
import { lenient } from "../../tools/schema.ts";

// biome-ignore lint/suspicious/noExplicitAny: TypeScript cannot infer every task's result inside its siblings, or an input with no schema.
export type Untyped = any;

/** What a task is given. All of it is the task's own copy. */
export interface TaskSlot<Input = unknown, Name extends string = string, Results = Record<Name, Untyped>> {
  /** The graph's input. */
  readonly input: Input;
  /** By name, the results of the tasks that it waited for and that succeeded. Of `afterAny`, only the first. */
  readonly results: Readonly<Results>;
  /** For a task that fans out. */
  readonly item: Untyped;
  readonly index: number | undefined;
}

/**
 * The input and results are decoded only if they are read: they may be large, and the tasks many. They are own
 * properties of an ordinary object, so that a slot can be spread, logged and posted to a worker thread.
 */
export class LazyTaskSlot implements TaskSlot {
  static readonly #INPUT: PropertyDescriptor = {
    enumerable: true,
    get(this: LazyTaskSlot): unknown {
      if (this.#input !== undefined) return this.#input;
      const input = codec.decode(this.#run.created.input);
      this.#input = this.#inputSchema ? lenient(this.#inputSchema).parse(input) : input;
      return this.#input;
    },
  };
  static readonly #RESULTS: PropertyDescriptor = {
    enumerable: true,
    get(this: LazyTaskSlot): unknown {
      this.#results ??= this.#run.tasks.resultsOf(this.#from, codec);
      return this.#results;
    },
  };

  declare readonly input: unknown;
  declare readonly results: TaskSlot["results"];
  readonly item: unknown;
  readonly index: number | undefined;
  readonly #from: readonly string[];
  readonly #run: RunState;
  readonly #inputSchema: z.ZodType | undefined;
  #input: unknown;
  #results: unknown;

  constructor({ from, item }: TaskInputs, run: RunState, inputSchema?: z.ZodType) {
    this.item = item && codec.decode(item.value);
    this.index = item?.index;
    this.#from = from;
    this.#run = run;
    this.#inputSchema = inputSchema;
    Object.defineProperty(this, "input", LazyTaskSlot.#INPUT);
    Object.defineProperty(this, "results", LazyTaskSlot.#RESULTS);
  }
}

/** A task's slot as it is stored: what it was given, and what it gave. */
export interface TaskReport extends TaskSlot, TaskView {
  readonly output?: unknown;
}

export function reportOnTask(run: RunState, id: string): TaskReport {
  if (run.created.isWorkflow) return reportOnStep(run, id);
  const { inputs } = locateTask(run, id);
  const view = taskViews(run, shapeOf(run) ?? []).find(({ name }) => name === id) as TaskView;
  const output = view.status === "succeeded" ? run.tasks.resultOf(id, codec) : undefined;
  return { ...view, ...new LazyTaskSlot(inputs, run), output };
}

/** What a workflow's step was given is in its closure, so only the run's input is known. */
function reportOnStep(run: RunState, name: string): TaskReport {
  const id = [...run.tasks.order.keys()].find((known) => taskNameOf(run, known) === name);
  if (id === undefined) throw unknownTask(run, name);
  const view = stepView(run, id);
  const output = view.status === "succeeded" ? codec.decode(run.tasks.ended.get(id)?.value) : undefined;
  return { ...view, input: codec.decode(run.created.input), results: {}, item: undefined, index: undefined, output };
}

function unknownTask({ id }: RunState, task: string): TroupeError {
  return new TroupeError("UNKNOWN_TASK", `Run "${id}" has no task "${task}". Its tasks are listed in run.tasks.`);
}

/** Finds a task, or an item of one, and its inputs, from the journal alone. */
export function locateTask(run: RunState, id: string): { name: string; inputs: TaskInputs } {
  const [, name = id, place] = /^(.*)\[(\d+)\]$/s.exec(id) ?? [];
  const [, , after] = shapeOf(run)?.find(([known]) => known === name) ?? [];
  const index = Number(place);
  const value = run.records.get(itemsKey(name))?.[index];
  if (!after || (place !== undefined && value === undefined)) throw unknownTask(run, id);
  const winner = run.tasks.winnerFor(name);
  const from = winner === undefined ? after : [...after, winner];
  return { name, inputs: { id, from, item: value === undefined ? undefined : { index, value } } };
}
