import { readFileSync } from "node:fs";
import { messageOf, TroupeError } from "../../../../machines/error.ts";
import { isRunnable } from "../../../base/runnable.ts";
import { validate } from "../../../base/validate.ts";
import { Runtime } from "../../../runtime/runtime.ts";
import type { MadeCall } from "../../testing/evals/calls.ts";
import {
  caseSchema,
  type EvalCase,
  type EvalOptions,
  type EvalReport,
  evaluate,
} from "../../testing/evals/evaluate.ts";
import { exportCase } from "../../testing/evals/export.ts";
import { type ReplayOptions, type ReplayReport, type ReplayResult, replay } from "../../testing/evals/replay.ts";
import { exportsOf, loadAgent, loadCompanions } from "../project/agent-file.ts";
import { checkModel, type StoreFlags, storeAbsence, storeOf, withStoredRun } from "../project/open.ts";
import { EXIT } from "../terminal/exit.ts";
import { note, oneLine, print, printTable, toJson } from "../terminal/output.ts";

interface EvalFlags {
  readonly cases?: string;
  readonly min?: string;
  readonly json?: boolean;
}

interface ReplayFlags extends StoreFlags, Pick<ReplayOptions, "models"> {
  readonly agent?: string;
  readonly tenant?: string;
  readonly since?: string;
  readonly until?: string;
  readonly limit?: string;
}

export async function evalCommand(file: string, flags: EvalFlags): Promise<number> {
  const min = Number(flags.min ?? 0);
  if (flags.min?.trim() === "" || !(min >= 0 && min <= 1))
    throw new TroupeError("INVALID_OPTION", "--min must be from 0 to 1, such as 0.9.");
  const options = (await exportsOf(file)).default as EvalOptions | undefined;
  if (!options?.scorers)
    throw new TroupeError("INVALID_DEFINITION", `${file} needs: export default { agents, cases, scorers }`);
  for (const agent of Object.values(options.agents ?? {}).filter(isRunnable)) checkModel(agent, undefined, {});
  const cases = flags.cases === undefined ? options.cases : readCases(flags.cases);
  const report = await evaluate({ ...options, cases, onResult: withProgress(options.onResult) });

  if (flags.json) print(toJson(report));
  else printScores(report);
  const isBelow = Object.values(report.scores).some((means) => Object.values(means).some((mean) => mean < min));
  if (isBelow) note(`A score is below ${min}.`, "red");
  return isBelow ? EXIT.failed : EXIT.succeeded;
}

export async function replayCommand(file: string, ids: string[], flags: ReplayFlags): Promise<number> {
  const { tenant: tenantId, since, until, models } = flags;
  const filters = { tenantId, since, until, limit: flags.limit === undefined ? undefined : Number(flags.limit) };
  if (ids.length > 0 && Object.values(filters).some((filter) => filter !== undefined))
    throw new TroupeError("INVALID_OPTION", "Give either ids or filters, not both.");
  const agent = await loadAgent(file, flags.agent);
  const absence = storeAbsence(flags);
  if (absence) throw new TroupeError("INVALID_OPTION", absence);
  const callees = await loadCompanions(file, [agent]);
  if (models !== "stored") checkModel(agent, undefined, flags);
  const runs = ids.length > 0 ? ids : filters;
  const report = await replay({ store: await storeOf(flags), agent, callees, runs, models, onResult: withProgress() });

  if (flags.json) print(toJson(report));
  else printVerdicts(report);
  // A filter that finds nothing, or a run that could not be checked, must not pass for a safe change.
  const { results } = report;
  if (results.length === 0) note(`No run of "${agent.name}" matches.`, "red");
  const isSafe =
    results.length > 0 && results.every(({ verdict }) => verdict === "same" || verdict === "answer_changed");
  return isSafe ? EXIT.succeeded : EXIT.failed;
}

export async function exportCommand(id: string, flags: StoreFlags): Promise<number> {
  print(toJson(await withStoredRun(flags, id, (runtime) => exportCase(Runtime.supervisorOf(runtime).store, id))));
  return EXIT.succeeded;
}

function readCases(file: string): EvalCase[] {
  const within = <Result>(place: string, read: () => Result): Result => {
    try {
      return read();
    } catch (cause) {
      throw new TroupeError("INVALID_OPTION", `Cannot read ${place}: ${messageOf(cause)}`, { cause });
    }
  };
  const text = within(file, () => new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file)));
  const parse = (line: string): EvalCase =>
    validate(caseSchema, JSON.parse(line), "INVALID_OPTION", "The case") as EvalCase;
  if (!text.trim()) throw new TroupeError("INVALID_OPTION", `${file} has no cases.`);
  return text
    .split(/\r\n?|\n/)
    .flatMap((line, index) =>
      line.trim() ? within(`${file}, line ${index + 1}, as one case in JSON`, () => parse(line)) : [],
    );
}

/** Counts results on a terminal, on a line that the report writes over. */
function withProgress<Result>(listener?: (result: Result) => void): (result: Result) => void {
  let done = 0;
  return (result) => {
    if (process.stderr.isTTY) process.stderr.write(`${++done} done\r`);
    listener?.(result);
  };
}

function printScores({ scores, comparisons, results }: EvalReport): void {
  for (const { agent, case: index, errors } of results)
    for (const error of errors) note(oneLine(`${agent}, case ${index + 1}: ${error}`), "yellow");
  const rows = Object.entries(scores).flatMap(([agent, means]) =>
    Object.entries(means).map(([scorer, mean]) => {
      const paired = comparisons[agent]?.[scorer];
      const change =
        paired && `${paired.difference.toFixed(3)} (${paired.low.toFixed(3)} to ${paired.high.toFixed(3)})`;
      return [oneLine(agent), oneLine(scorer), mean.toFixed(3), change ?? "-"];
    }),
  );
  printTable(["AGENT", "SCORER", "MEAN", "DIFFERENCE (95%)"], rows);
}

function printVerdicts({ results, usageChange: { inputTokens, outputTokens, costUsd } }: ReplayReport): void {
  const found = results.filter(({ verdict }) => verdict !== "same");
  const rows = found.map((result) => [oneLine(result.id), result.verdict, findingOf(result)]);
  if (rows.length > 0) printTable(["RUN", "VERDICT", "FINDING"], rows);
  const cost = costUsd === undefined ? "" : `, ${costUsd.toFixed(6)} USD`;
  print(
    `${results.length - found.length} of ${results.length} the same. Change: ${inputTokens + outputTokens} tokens${cost}.`,
  );
}

function findingOf({ reason, call, before, after }: ReplayResult): string {
  if (reason !== undefined) return oneLine(reason);
  const describe = (made: MadeCall | undefined): string =>
    made ? `${made.kind ? `${made.kind} of ` : ""}${oneLine(made.tool)} ${toJson(made.args)}` : "nothing";
  return (call ? [call.before, call.after].map(describe) : [before?.output, after?.output].map(toJson)).join(" -> ");
}
