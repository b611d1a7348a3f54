import { inspect } from "node:util";
import { z } from "zod";
import { addUsage, type Budget, NO_USAGE, type Run, type Usage } from "../../../../actors/index.ts";
import { messageOf } from "../../../../machines/error.ts";
import type { Runnable } from "../../../base/runnable.ts";
import * as shapes from "../../../base/shapes.ts";
import { validate } from "../../../base/validate.ts";
import { runOptionsSchema } from "../../../runtime/executor/run-options.ts";
import type { Runtime } from "../../../runtime/runtime.ts";
import { CaseRun, type EvalCase, type StandIns } from "./case-run.ts";
import { mapConcurrently } from "./isolated-run.ts";
import type { Scored, Scorer } from "./scorers.ts";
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
  /** For all runs together. Once it is spent, those that have not begun fail. */
  readonly budget?: Budget;
  /** Fills each run's empty store, as with documents. */
  setup?(runtime: Runtime): unknown;
  onResult?(result: EvalResult<Name, Score>): void;
}

export interface EvalResult<Name extends string = string, Score extends string = string> {
  readonly agent: Name;
  /** Its index in `cases`. */
  readonly case: number;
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

export const caseSchema = runOptionsSchema
  .pick({ tenantId: true, userId: true, scopes: true, metadata: true, history: true, attachments: true })
  .extend({
    input: z.custom((input) => input !== undefined, "is required"),
    expected: z.unknown().optional(),
    tools: standIns,
    calls: z
      .array(
        z.strictObject({
          tool: z.string(),
          args: z.unknown(),
          result: z.unknown().optional(),
          error: z.string().optional(),
        }),
      )
      .optional(),
    approve: z.boolean().optional(),
  });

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
  setup: shapes.fn.optional(),
  onResult: shapes.fn.optional(),
});

/** Runs each agent on each case, and scores the runs. One that does not succeed scores 0. */
export async function evaluate<Name extends string, Score extends string>(
  options: EvalOptions<Name, Score>,
): Promise<EvalReport<Name, Score>>;
export async function evaluate(options: EvalOptions): Promise<EvalReport> {
  validate(optionsSchema, options, "INVALID_OPTION", "evaluate");
  const { agents, callees = [], cases, scorers, repeat = 1, concurrency = 4, budget } = options;
  const names = Object.keys(agents);
  const scoreNames = Object.keys(scorers);
  let usage = NO_USAGE;

  async function attempt(agent: string, given: EvalCase): Promise<Omit<EvalResult, "agent" | "case">> {
    const zeros = byName(scoreNames, () => 0);
    if (budget && isSpent(budget, usage)) return { scores: zeros, errors: ["It was not run: the budget is spent."] };
    const trial = new CaseRun(given, options.tools);
    const run = await trial.run([agents[agent] as Runnable, ...callees], options.setup);
    const { own, ...spent } = run.usage;
    usage = addUsage(usage, spent);
    const problem = trial.problem ?? run.error?.message;
    if (problem !== undefined) return { run, scores: zeros, errors: [problem] };
    return {
      run,
      ...(await score(scorers, { run, input: given.input, expected: given.expected, calls: trial.calls })),
    };
  }

  // Agents take turns, so that a budget which runs out favours none.
  const jobs = cases.flatMap((given, index) =>
    Array.from({ length: repeat }, () => names.map((agent) => ({ agent, given, index }))).flat(),
  );
  const results = await mapConcurrently(jobs, concurrency, async ({ agent, given, index }) => {
    const result = { agent, case: index, ...(await attempt(agent, given)) };
    options.onResult?.(result);
    return result;
  });

  // Repeats of a case are not independent, so each case counts once, by its mean.
  function byCase(agent: string, scorer: string): number[] {
    const all = results.filter((result) => result.agent === agent).map(({ scores }) => scores[scorer] ?? 0);
    return cases.map((_, index) => mean(all.slice(index * repeat, (index + 1) * repeat)));
  }
  function compare(agent: string, scorer: string): PairedDifference {
    const baseline = byCase(names[0] as string, scorer);
    return pairedDifference(byCase(agent, scorer).map((each, index) => each - (baseline[index] ?? 0)));
  }
  return {
    scores: byName(names, (agent) => byName(scoreNames, (scorer) => mean(byCase(agent, scorer)))),
    comparisons: byName(names.slice(1), (agent) => byName(scoreNames, (scorer) => compare(agent, scorer))),
    results,
    usage,
  };
}

function byName<Value>(names: readonly string[], make: (name: string) => Value): Record<string, Value> {
  return Object.fromEntries(names.map((name) => [name, make(name)]));
}

function isSpent({ tokens = Infinity, costUsd = Infinity, modelCalls = Infinity }: Budget, usage: Usage): boolean {
  const used = usage.inputTokens + usage.outputTokens;
  return used >= tokens || (usage.costUsd ?? 0) >= costUsd || (usage.modelCalls ?? 0) >= modelCalls;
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
