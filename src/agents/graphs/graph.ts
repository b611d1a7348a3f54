import { z } from "zod";
import type { Budget, GraphPlan } from "../../../actors/index.ts";
import { Topology } from "../../../machines/topology.ts";
import type { Runnable } from "../../base/runnable.ts";
import * as shapes from "../../base/shapes.ts";
import { validate } from "../../base/validate.ts";
import type { Dependencies } from "../../pipeline/state.ts";
import type { Untyped } from "./slot.ts";
import { type Task, toTaskPlan } from "./task.ts";

/** What a task gives: a list, if it fans out. */
export type Gives<Definition> = Definition extends { execute(...args: never[]): infer Result }
  ? Awaited<Result>
  : Definition extends { agent: Runnable<unknown, infer Output> } | { graph: Runnable<unknown, infer Output> }
    ? Output
    : unknown;
export type ResultOf<Definition> =
  | (Definition extends { each: unknown } ? Gives<Definition>[] : Gives<Definition>)
  | (Definition extends { when: unknown } | { optional: true } ? undefined : never);

/** The tasks that some `afterAny` names, and so may lose. */
export type Rivals<Definition> = Definition extends { afterAny: readonly (infer Name)[] } ? Name : never;

export type ResultsOf<Tasks> = {
  [Name in keyof Tasks]: ResultOf<Tasks[Name]> | (Name extends Rivals<Tasks[keyof Tasks]> ? undefined : never);
};

/** Inferred field by field, which TypeScript does before it types any function's slot. */
export type Outlines<Early> = { [Name in keyof Early]: { [Field in keyof Early[Name]]: Early[Name][Field] } };

/** As tasks see them. What a function gives is not known yet if it takes a slot whose type is to be inferred. */
export type EarlyResults<Early, Name extends string> = {
  [Key in Name]: Key extends keyof Early
    ? unknown extends Gives<Early[Key]>
      ? Untyped
      : ResultsOf<Early>[Key]
    : Untyped;
};

export interface GraphOptions<Input, Tasks, Output, Name extends string = string, Early = unknown> {
  readonly name: string;
  /** A run keeps its version, and only code of that version continues it. */
  readonly version?: string;
  readonly description?: string;
  /** A run whose input does not match is REJECTED. */
  readonly inputSchema?: z.ZodType<Input>;
  readonly tasks: Tasks &
    Outlines<Early> &
    Readonly<Record<Name, Task<NoInfer<Input>, NoInfer<Name>, NoInfer<EarlyResults<Early, Name>>>>>;
  /** Makes the run's output from the results of the tasks that succeeded. By default it is those results. */
  merge?(results: ResultsOf<Tasks>): Output | Promise<Output>;
  /** The most tasks that may be under way at once. Only the workers limit them, by default. */
  readonly concurrency?: number;
  readonly dependencies?: Dependencies;
  /** For runs that do not set their own. */
  readonly timeoutMs?: number;
  readonly budget?: Budget;
}

export interface Graph<Input = unknown, Output = unknown>
  extends Runnable<Input, Output>,
    Pick<GraphOptions<unknown, Record<string, unknown>, unknown>, "merge" | "dependencies" | "timeoutMs" | "budget"> {
  readonly kind: "graph";
  /** @internal */
  readonly plan: GraphPlan;
  /** As they were defined. */
  readonly tasks: Readonly<Record<string, Task>>;
}

const optionsSchema = shapes.definition.extend({
  tasks: z.record(z.string(), z.unknown()),
  merge: shapes.fn.optional(),
  concurrency: shapes.count.optional(),
});

/** Defines a graph of tasks, which runs wherever an agent does. A cycle or an unknown name throws INVALID_DEFINITION. */
export function graph<
  const Tasks,
  Input = Untyped,
  Output = ResultsOf<Tasks>,
  Name extends string = string,
  Early = unknown,
>(options: GraphOptions<Input, Tasks, Output, Name, Early>): Graph<Input, Output> {
  const what = `Graph "${options?.name}"`;
  validate(optionsSchema, options, "INVALID_DEFINITION", what);
  const {
    tasks,
    concurrency = Number.POSITIVE_INFINITY,
    ...rest
  } = options as GraphOptions<unknown, Record<string, Task>, unknown>;
  const plans = Object.entries(tasks).map(([name, task]) => toTaskPlan(name, task, rest.inputSchema, what));
  return Object.freeze({
    ...rest,
    kind: "graph",
    tasks,
    plan: { topology: new Topology(plans, what), concurrency },
    callees: () => Object.values(tasks).flatMap((task) => task.agent ?? task.graph ?? []),
  });
}
