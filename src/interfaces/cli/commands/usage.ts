import { usageOptionsSchema } from "../../../runtime/queries/options.ts";
import { withRuntime } from "../project/open.ts";
import { describeMissingStore, type StoreFlags } from "../project/store-flags.ts";
import { EXIT } from "../terminal/exit.ts";
import { parseQuery } from "../terminal/input.ts";
import { jsonLine, note, oneLine, print, printTable } from "../terminal/output.ts";

interface UsageFlags extends StoreFlags {
  readonly by?: string;
  readonly tenant?: string;
  readonly user?: string;
  readonly since?: string;
  readonly until?: string;
}

export async function usageCommand(flags: UsageFlags): Promise<number> {
  const { tenant: tenantId, user: userId, since, until } = flags;
  const asked = { by: flags.by?.split(","), tenantId, userId, since, until };
  const query = parseQuery(usageOptionsSchema, asked);
  const missing = describeMissingStore(flags);
  const usage = missing ? [] : await withRuntime(flags, { access: "read" }, (runtime) => runtime.usage(query));

  if (flags.json) print(jsonLine({ usage }));
  else if (usage.length === 0) note(missing ? `No usage. ${missing}` : "No usage.");
  else {
    const heading = [...query.by.map((field) => field.replace(/Id$/, "").toUpperCase()), "INPUT", "OUTPUT", "COST"];
    const rows = usage.map((row) => [
      ...query.by.map((field) => oneLine(row[field] ?? "-")),
      String(row.inputTokens),
      String(row.outputTokens),
      row.costUsd === undefined ? "-" : `$${row.costUsd.toFixed(6)}`,
    ]);
    printTable(heading, rows);
  }
  return EXIT.succeeded;
}
