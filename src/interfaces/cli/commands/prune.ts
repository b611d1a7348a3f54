import { TroupeError } from "../../../../machines/error.ts";
import type { Forgotten } from "../../../runtime/forgetting/purge.ts";
import { withRuntime } from "../project/open.ts";
import { requireStore, type StoreFlags } from "../project/store-flags.ts";
import { EXIT } from "../terminal/exit.ts";
import { jsonLine, oneLine, print } from "../terminal/output.ts";

const UNIT_MS: Readonly<Record<string, number>> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

interface PruneFlags extends StoreFlags {
  readonly olderThan?: string;
  readonly run?: string;
  readonly session?: string;
  readonly tenant?: string;
  readonly user?: string;
  readonly dryRun?: boolean;
}

export async function pruneCommand(flags: PruneFlags): Promise<number> {
  const { olderThan, run, session, user, tenant: tenantId, dryRun } = flags;
  const targets = [run, session ?? user ?? tenantId].filter((target) => target !== undefined).length;
  if (targets + Number(olderThan !== undefined) > 1) {
    throw new TroupeError(
      "INVALID_OPTION",
      "Give one of --older-than, --run, --session (with its --user), --user and --tenant.",
    );
  }
  const olderThanMs = olderThan === undefined ? undefined : ageOf(olderThan);
  await requireStore(flags);

  const report = await withRuntime(flags, { access: dryRun ? "read" : "change" }, (runtime) => {
    if (run !== undefined) return runtime.forget.run(run, { dryRun });
    if (session !== undefined)
      return runtime.forget.session({ tenantId, userId: user, sessionId: session }, { dryRun });
    if (user !== undefined) return runtime.forget.user(user, { tenantId, dryRun });
    if (tenantId !== undefined) return runtime.forget.tenant(tenantId, { dryRun });
    if ((olderThanMs ?? runtime.settings.retentionMs) !== null) return runtime.prune({ olderThanMs, dryRun });
    throw new TroupeError("INVALID_OPTION", "Say what to delete, as in --older-than 30d, or set retentionMs.");
  });
  if (flags.json) print(jsonLine(report));
  else printReport(report, dryRun);
  // Age may leave runs behind, but a run, session, user or tenant that is only partly deleted is a failure.
  return targets > 0 && report.kept.length > 0 ? EXIT.failed : EXIT.succeeded;
}

function ageOf(text: string): number {
  const [, count, unit = ""] = /^(\d+)([smhd])$/.exec(text) ?? [];
  if (count) return Number(count) * (UNIT_MS[unit] as number);
  throw new TroupeError("INVALID_OPTION", "--older-than must be a whole number and s, m, h or d, such as 30d.");
}

function printReport({ deleted, kept }: Forgotten, dryRun: boolean | undefined): void {
  if (dryRun) for (const id of deleted) print(oneLine(id));
  print(`${dryRun ? "Would delete" : "Deleted"} ${deleted.length} ${deleted.length === 1 ? "run" : "runs"}.`);
  for (const { id, reason } of kept) print(oneLine(`Kept ${id}: ${reason}.`), "yellow");
}
