import { readFileSync } from "node:fs";
import { messageOf, TroupeError } from "../../../../machines/error.ts";
import { toJson } from "../../../base/json.ts";
import { isRunnable } from "../../../base/runnable.ts";
import { validate } from "../../../base/validate.ts";
import { Runtime } from "../../../runtime/runtime.ts";
import {
  caseSchema,
  type EvalCase,
  type EvalOptions,
  type EvalReport,
  evaluate,
} from "../../testing/evals/evaluate.ts";
import { exportCase } from "../../testing/evals/export.ts";
import { exportsOf } from "../project/agent-file.ts";
import { checkModels } from "../project/check-models.ts";
import { withStoredRun } from "../project/open.ts";
import type { StoreFlags } from "../project/store-flags.ts";
import { EXIT } from "../terminal/exit.ts";
import { jsonLine, note, oneLine, print, printTable, withProgress } from "../terminal/output.ts";

interface EvalFlags {
  readonly cases?: string;
  readonly min?: string;
  readonly json?: boolean;
}

export async function evalCommand(file: string, flags: EvalFlags): Promise<number> {
  const min = Number(flags.min ?? 0);
  if (flags.min?.trim() === "" || !(min >= 0 && min <= 1))
    throw new TroupeError("INVALID_OPTION", "--min must be from 0 to 1, such as 0.9.");
  const options = (await exportsOf(file)).default as EvalOptions | undefined;
  if (!options?.scorers)
    throw new TroupeError("INVALID_DEFINITION", `${file} needs: export default { agents, cases, scorers }`);
  checkModels(Object.values(options.agents ?? {}).filter(isRunnable), {});
  const cases = flags.cases === undefined ? options.cases : readCases(flags.cases);
  const report = await evaluate({ ...options, cases, onResult: withProgress(options.onResult) });

  if (flags.json) print(jsonLine(report));
  else printScores(report);
  const isBelow = Object.values(report.scores).some((means) => Object.values(means).some((mean) => mean < min));
  if (isBelow) note(`A score is below ${min}.`, "red");
  return isBelow ? EXIT.failed : EXIT.succeeded;
}

export async function exportCommand(id: string, flags: StoreFlags): Promise<number> {
  const toCase = (runtime: Runtime): Promise<EvalCase> => exportCase(Runtime.supervisorOf(runtime).store, id);
  print(oneLine(toJson(await withStoredRun(flags, id, "read", toCase))));
  return EXIT.succeeded;
}

function readCases(file: string): EvalCase[] {
  const reading = <Result>(place: string, read: () => Result): Result => {
    try {
      return read();
    } catch (cause) {
      throw new TroupeError("INVALID_OPTION", `Cannot read ${place}: ${messageOf(cause)}`, { cause });
    }
  };
  const text = reading(file, () => new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file)));
  const parse = (line: string): EvalCase =>
    validate(caseSchema, JSON.parse(line), "INVALID_OPTION", "The case") as EvalCase;
  if (!text.trim()) throw new TroupeError("INVALID_OPTION", `${file} has no cases.`);
  return text
    .split(/\r\n?|\n/)
    .flatMap((line, index) =>
      line.trim() ? reading(`${file}, line ${index + 1}, as one case in JSON`, () => parse(line)) : [],
    );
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
