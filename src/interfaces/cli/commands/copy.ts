import { existsSync } from "node:fs";
import { TroupeError } from "../../../../machines/error.ts";
import { defaultLogger } from "../../../base/logger.ts";
import { resolveSettings } from "../../../base/settings.ts";
import { copyStore } from "../../../runtime/copy.ts";
import { isPostgresUrl } from "../project/postgres-flags.ts";
import { checkStoreFlags, type StoreFlags, storeOf } from "../project/store-flags.ts";
import { EXIT } from "../terminal/exit.ts";
import { jsonLine, note, oneLine, print } from "../terminal/output.ts";

const PROGRESS_GAP_MS = 1000;

export async function copyCommand(file: string, url: string, given: StoreFlags): Promise<number> {
  if (!isPostgresUrl(url) && !/^(nats|tls):\/\//.test(url))
    throw new TroupeError("INVALID_OPTION", "The target must be a postgres:// or nats:// URL.");
  if (!existsSync(file)) throw new TroupeError("INVALID_OPTION", "The source must be a SQLite file that exists.");
  const flags = { ...given, [isPostgresUrl(url) ? "store" : "nats"]: url };
  checkStoreFlags(flags);
  const target = await storeOf(flags);

  const { leaseMs, logLevel } = resolveSettings({});
  let shownAt = 0;
  const report = await copyStore(file, target, {
    leaseMs,
    log: defaultLogger(logLevel),
    onProgress(done, total) {
      if (flags.json || (done < total && Date.now() - shownAt < PROGRESS_GAP_MS)) return;
      shownAt = Date.now();
      note(`[${done}/${total}] journals`);
    },
  });
  const counts = Object.entries(report.copied).map(([kind, count]) => `${kind} ${count}`);
  print(flags.json ? jsonLine(report) : `Copied and checked: ${counts.join(", ") || "nothing"}.`);
  if (!flags.json) for (const { reason } of report.damaged) print(oneLine(`Left behind: ${reason}`), "yellow");
  return report.damaged.length > 0 ? EXIT.failed : EXIT.succeeded;
}
