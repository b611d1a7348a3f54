import type { Run } from "../../../../actors/index.ts";
import type { RunStatus } from "../../../../machines/run.ts";
import { validate } from "../../../base/validate.ts";
import { listOptionsSchema } from "../../../runtime/run-options.ts";
import { glimpse } from "../describe.ts";
import { EXIT } from "../exit.ts";
import { type StoreFlags, storeAbsence, withRuntime } from "../open.ts";
import { note, oneLine, print, toJson } from "../terminal.ts";

/** Enough of an input to know the run by. */
const INPUT_CHARS = 40;

interface RunsFlags extends StoreFlags {
  readonly status?: string;
  readonly agent?: string;
  readonly user?: string;
  readonly limit: string;
  readonly cursor?: string;
}

export async function main(flags: RunsFlags): Promise<number> {
  const { agent, user: userId, cursor } = flags;
  const status = flags.status?.toUpperCase() as RunStatus | undefined;
  const asked = { status, agent, userId, cursor, limit: Number(flags.limit) };
  const query = validate(listOptionsSchema, asked, "INVALID_OPTION", "runs");
  const absence = storeAbsence(flags);
  const page: { runs: Run[]; cursor?: string } = absence
    ? { runs: [] }
    : await withRuntime({ ...flags, readsOnly: true }, [], (runtime) => runtime.list(query));

  if (flags.json) print(toJson(page));
  else if (page.runs.length > 0) printTable(page.runs);
  else note(absence ? `No runs. ${absence}` : "No runs.");
  if (page.cursor && !flags.json) note(`There are more: add --cursor ${page.cursor}`, "dim");
  return EXIT.succeeded;
}

function printTable(runs: readonly Run[]): void {
  const heading = ["ID", "STATUS", "AGENT", "UPDATED", "INPUT"];
  const rows = runs.map(({ id, status, agent, updatedAt, input }) => [
    oneLine(id),
    status,
    agent,
    updatedAt.replace(/\.\d+/, ""),
    glimpse(input, INPUT_CHARS),
  ]);
  const widths = heading.map((title, i) => Math.max(title.length, ...rows.map((row) => row[i]?.length ?? 0)));
  const align = (row: string[]): string =>
    row
      .map((cell, i) => cell.padEnd(widths[i] ?? 0))
      .join("  ")
      .trimEnd();
  print(align(heading), "bold");
  for (const row of rows) print(align(row));
}
