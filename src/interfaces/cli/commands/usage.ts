import { validate } from "../../../base/validate.ts";
import { usageOptionsSchema } from "../../../runtime/queries/options.ts";
import { type StoreFlags, storeAbsence, withRuntime } from "../project/open.ts";
import { EXIT } from "../terminal/exit.ts";
import { note, oneLine, print, printTable, toJson } from "../terminal/output.ts";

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
  const query = validate(usageOptionsSchema, asked, "INVALID_OPTION", "usage");
  const absence = storeAbsence(flags);
  const usage = absence ? [] : await withRuntime({ ...flags, readsOnly: true }, [], (runtime) => runtime.usage(query));

  if (flags.json) print(toJson({ usage }));
  else if (usage.length === 0) note(absence ? `No usage. ${absence}` : "No usage.");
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
