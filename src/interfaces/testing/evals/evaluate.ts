import { inspect } from "node:util";
import { z } from "zod";
import type { Budget, Run, Usage } from "../../../../actors/index.ts";
import { isTroupeError, messageOf } from "../../../../machines/error.ts";
import type { Runnable } from "../../../base/runnable.ts";
import { resolveSettings, type Settings } from "../../../base/settings.ts";
import * as shapes from "../../../base/shapes.ts";
import { validate } from "../../../base/validate.ts";
import { runOptionsSchema } from "../../../runtime/executor/run-options.ts";
import type { Runtime } from "../../../runtime/runtime.ts";
import { attachment } from "../../protocol/requests.ts";
import { CaseRun, type EvalCase, type StandIns } from "./case-run.ts";
import { mapConcurrently } from "./map-concurrently.ts";
import { Sandboxes } from "./sandboxes.ts";
import type { Scored, Scorer } from "./scorers.ts";
import { Spending } from "./spending.ts";
import { mean, type PairedDifference, pairedDifference } from "./statistics.ts";

export type { EvalCase };

export interface EvalOptions<Name extends string = string, Score extends string = string> {
  /** The others are compared with the first. */
  readonly agents: Readonly<Record<Name, Runnable>>;
  /** What workflows and tools run by `context.run`. */
  readonly callees?: readonly Runnable[];
  readonly cases: readonly EvalCase[];
  readonly scorers: Readonly<Record<Score, Scorer>>;
  /** Stand-ins. What is not a `read` never runs without one. */
  readonly tools?: StandIns;
  /** How often each agent runs each case. 1 by default. */
  readonly repeat?: number;
  /** How many runs work at once. 4 by default. */
  readonly concurrency?: number;
  /** For all runs together. Once it is spent no model is asked, and the runs that are left score 0. */
  readonly budget?: Budget;
  /** A runtime's, such as `models`. */
  readonly settings?: Partial<Settings>;
  /** Fills each run's empty store, as with documents. */
  setup?(runtime: Runtime): unknown;
  onResult?(result: EvalResult<Name, Score>): void;
}

export interface EvalResult<Name extends string = string, Score extends string = string> {
  readonly agent: Name;
  /** Its index in `cases`. */
  readonly case: number;
  /** The budget ran out before its end, so no comparison counts it. */
  readonly isOverBudget?: true;
  /** Absent if it never began. */
  readonly run?: Run;
  readonly scores: Record<Score, number>;
  /** Why the run, or a scorer, has given 0. */
  readonly errors: readonly string[];
}

export interface EvalReport<Name extends string = string, Score extends string = string> {
  /** Means, by agent and scorer. */
  readonly scores: Record<Name, Record<Score, number>>;
  /** Each agent but the first, less the first. */
  readonly comparisons: Partial<Record<Name, Record<Score, PairedDifference>>>;
  readonly results: readonly EvalResult<Name, Score>[];
  readonly usage: Usage;
}

const standIns = z.record(z.string(), z.unknown()).optional();

/** @internal */
export const caseSchema = runOptionsSchema
  .pick({ tenantId: true, userId: true, scopes: true, metadata: true, history: true })
  .extend({
    input: z.custom((input) => input !== undefined, "is required"),
    attachments: z.array(attachment).optional(),
    expected: z.unknown().optional(),
    tools: standIns,
    calls: z
      .array(
        z.strictObject({
          tool: z.string(),
          args: z.unknown().optional(),
          result: z.unknown().optional(),
          error: z.string().optional(),
          wasDone: z.boolean().optional(),
        }),
      )
      .optional(),
    answers: z
      .array(
        z.strictObject({
          kind: z.enum(["approval", "input", "external", "signal", "timer"]),
          tool: z.string(),
          answer: z.looseObject({}),
        }),
      )
      .optional(),
    steering: z.array(z.strictObject({ reply: z.int().nonnegative(), text: z.string().min(1) })).optional(),
    approve: z.boolean().optional(),
  });

const CASE_FAULTS: ReadonlySet<string> = new Set(["INVALID_ANSWER", "UNSTORABLE_VALUE"]);

const isFilled = (record: object): boolean => Object.keys(record).length > 0;

const optionsSchema = z.strictObject({
  agents: z.record(z.string(), shapes.runnable).refine(isFilled, "must name an agent"),
  callees: z.array(shapes.runnable).optional(),
  cases: z.array(caseSchema).min(1),
  scorers: z.record(z.string(), shapes.fn).refine(isFilled, "must name a scorer"),
  tools: standIns,
  repeat: shapes.count.optional(),
  concurrency: shapes.count.optional(),
  budget: shapes.budget.optional(),
  settings: z.looseObject({}).optional(),
  setup: shapes.fn.optional(),
  onResult: shapes.fn.optional(),
});

/** Runs each agent on each case, and scores the runs. One that does not succeed scores 0. */
export async function evaluate<Name extends string, Score extends string>(
  options: EvalOptions<Name, Score>,
): Promise<EvalReport<Name, Score>>;
export async function evaluate(options: EvalOptions): Promise<EvalReport> {
  const cases = validate(optionsSchema, options, "INVALID_OPTION", "evaluate").cases as EvalCase[];
  const { agents, callees = [], repeat = 1, concurrency = 4 } = options;
  const settings = resolveSettings(options.settings ?? {});
  const spending = new Spending(options.budget);
  const sandboxes = new Map<string, Sandboxes>();
  try {
    for (const [name, agent] of Object.entries(agents)) sandboxes.set(name, new Sandboxes(agent, callees, settings));
    // Agents take turns, so that a budget which runs out favours none.
    const jobs = cases.flatMap((given, index) =>
      Array.from({ length: repeat }, () =>
        Array.from(sandboxes, ([agent, own]) => ({ agent, own, given, index })),
      ).flat(),
    );
    const results = await mapConcurrently(jobs, concurrency, async ({ agent, own, given, index }) => {
      const result = { agent, case: index, ...(await attempt(own, given, options, spending)) };
      options.onResult?.(result);
      return result;
    });
    return { ...summarise(results, options), results, usage: spending.usage };
  } finally {
    await Promise.all(Array.from(sandboxes.values(), (each) => each.close()));
  }
}

async function attempt(
  sandboxes: Sandboxes,
  given: EvalCase,
  { scorers, tools, setup }: EvalOptions,
  spending: Spending,
): Promise<Omit<EvalResult, "agent" | "case">> {
  const scores = byName(Object.keys(scorers), () => 0);
  if (spending.refusal) return { scores, errors: [spending.refusal], isOverBudget: true };
  const trial = new CaseRun(sandboxes, given, { tools, setup, spending });
  let run: Run;
  try {
    run = await trial.run();
  } catch (error) {
    // What one case has wrong must not cost the results of the others.
    if (!isTroupeError(error) || !CASE_FAULTS.has(error.code)) throw error;
    return { scores, errors: [error.message] };
  }
  const problem = trial.problem ?? run.error?.message;
  if (problem !== undefined)
    return { run, scores, errors: [problem], ...(trial.isOverBudget && { isOverBudget: true }) };
  return { run, ...(await score(scorers, { run, input: given.input, expected: given.expected, calls: trial.calls })) };
}

function summarise(
  results: readonly EvalResult[],
  { agents, cases, scorers }: EvalOptions,
): Pick<EvalReport, "scores" | "comparisons"> {
  const [first = "", ...others] = Object.keys(agents);
  const byScorer = <Value>(make: (scorer: string) => Value): Record<string, Value> =>
    byName(Object.keys(scorers), make);
  const byCase = byName(Object.keys(agents), () => cases.map((): EvalResult[] => []));
  for (const result of results) byCase[result.agent]?.[result.case]?.push(result);
  const meanOf = (runs: readonly EvalResult[], scorer: string): number =>
    mean(runs.map(({ scores }) => scores[scorer] ?? 0));
  const paidFor = (agent: string, index: number): EvalResult[] =>
    byCase[agent]?.[index]?.filter(({ isOverBudget }) => !isOverBudget) ?? [];
  // Repeats of a case are not independent, so each case counts once, by its mean.
  const differences = (agent: string, scorer: string): number[] =>
    cases.flatMap((_, index) => {
      const [theirs, baseline] = [paidFor(agent, index), paidFor(first, index)];
      return theirs.length > 0 && baseline.length > 0 ? meanOf(theirs, scorer) - meanOf(baseline, scorer) : [];
    });
  return {
    scores: byName([first, ...others], (agent) => byScorer((scorer) => meanOf(byCase[agent]?.flat() ?? [], scorer))),
    comparisons: byName(others, (agent) => byScorer((scorer) => pairedDifference(differences(agent, scorer)))),
  };
}

function byName<Value>(names: readonly string[], make: (name: string) => Value): Record<string, Value> {
  return Object.fromEntries(names.map((name) => [name, make(name)]));
}

async function score(scorers: EvalOptions["scorers"], scored: Scored): Promise<Pick<EvalResult, "scores" | "errors">> {
  const scores: Record<string, number> = {};
  const errors: string[] = [];
  for (const [name, scorer] of Object.entries(scorers)) {
    try {
      const given = await scorer(scored);
      const value = typeof given === "boolean" ? Number(given) : given;
      if (typeof value !== "number" || !(value >= 0 && value <= 1))
        throw new Error(`It gave ${inspect(given)}, and must give a boolean, or 0 to 1.`);
      scores[name] = value;
    } catch (error) {
      scores[name] = 0;
      errors.push(`The scorer "${name}" failed: ${messageOf(error)}`);
    }
  }
  return { scores, errors };
}
