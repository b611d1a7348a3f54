import type { Run } from "../../../../actors/index.ts";
import { listOptionsSchema } from "../../../runtime/queries/options.ts";
import { withRuntime } from "../project/open.ts";
import { describeMissingStore, type StoreFlags } from "../project/store-flags.ts";
import { preview } from "../terminal/describe.ts";
import { EXIT } from "../terminal/exit.ts";
import { parseQuery } from "../terminal/input.ts";
import { jsonLine, note, oneLine, print, printTable } from "../terminal/output.ts";

/** Enough of an input to know the run by. */
const INPUT_CHARS = 40;

/** Any other filter has the name that `list` gives it. */
interface RunsFlags extends StoreFlags {
  readonly status?: string;
  readonly tenant?: string;
  readonly user?: string;
  readonly session?: string;
  readonly limit: string;
}

export async function runsCommand(flags: RunsFlags): Promise<number> {
  const { tenant: tenantId, user: userId, session: sessionId } = flags;
  const given = Object.entries(flags).filter(([name]) => name in listOptionsSchema.shape);
  const status = flags.status?.toUpperCase();
  const asked = { ...Object.fromEntries(given), status, tenantId, userId, sessionId, limit: Number(flags.limit) };
  const query = parseQuery(listOptionsSchema, asked);
  const missing = describeMissingStore(flags);
  const page: { runs: Run[]; cursor?: string } = missing
    ? { runs: [] }
    : await withRuntime(flags, { access: "read" }, (runtime) => runtime.list(query));

  if (flags.json) print(jsonLine(page));
  else if (page.runs.length > 0) printRuns(page.runs);
  else note(missing ? `No runs. ${missing}` : "No runs.");
  if (page.cursor && !flags.json) note(`There are more: add --cursor ${page.cursor}`, "dim");
  return EXIT.succeeded;
}

function printRuns(runs: readonly Run[]): void {
  const heading = ["ID", "STATUS", "AGENT", "UPDATED", "INPUT"];
  const rows = runs.map(({ id, status, agent, updatedAt, input }) => [
    oneLine(id),
    status,
    agent,
    updatedAt.replace(/\.\d+/, ""),
    preview(input, INPUT_CHARS),
  ]);
  printTable(heading, rows);
}
