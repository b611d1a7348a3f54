import { TroupeError } from "../../../../machines/error.ts";
import type { MadeCall } from "../../testing/evals/calls.ts";
import { type ReplayOptions, type ReplayReport, type ReplayResult, replay } from "../../testing/evals/replay.ts";
import { loadAgent, loadCompanions } from "../project/agent-file.ts";
import { checkModels } from "../project/check-models.ts";
import { requireStore, type StoreFlags, storeOf } from "../project/store-flags.ts";
import { EXIT } from "../terminal/exit.ts";
import { jsonLine, note, oneLine, print, printTable, withProgress } from "../terminal/output.ts";

interface ReplayFlags extends StoreFlags, Pick<ReplayOptions, "models"> {
  readonly agent?: string;
  readonly tenant?: string;
  readonly since?: string;
  readonly until?: string;
  readonly limit?: string;
}

export async function replayCommand(file: string, ids: string[], flags: ReplayFlags): Promise<number> {
  const { tenant: tenantId, since, until, models } = flags;
  const filters = { tenantId, since, until, limit: flags.limit === undefined ? undefined : Number(flags.limit) };
  if (ids.length > 0 && Object.values(filters).some((filter) => filter !== undefined))
    throw new TroupeError("INVALID_OPTION", "Give either ids or filters, not both.");
  const agent = await loadAgent(file, flags.agent);
  await requireStore(flags);
  const callees = await loadCompanions(file, [agent]);
  if (models !== "stored") checkModels([agent], flags);
  const runs = ids.length > 0 ? ids : filters;
  const report = await replay({ store: await storeOf(flags), agent, callees, runs, models, onResult: withProgress() });

  if (flags.json) print(jsonLine(report));
  else printVerdicts(report);
  // A filter that finds nothing, or a run that could not be checked, must not pass for a safe change.
  const { results } = report;
  if (results.length === 0) note(`No run of "${agent.name}" matches.`, "red");
  const isSafe =
    results.length > 0 && results.every(({ verdict }) => verdict === "same" || verdict === "answer_changed");
  return isSafe ? EXIT.succeeded : EXIT.failed;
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
    made ? `${made.kind ? `${made.kind} of ` : ""}${oneLine(made.tool)} ${jsonLine(made.args)}` : "nothing";
  return (call ? [call.before, call.after].map(describe) : [before?.output, after?.output].map(jsonLine)).join(" -> ");
}
