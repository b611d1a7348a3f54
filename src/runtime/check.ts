import { randomUUID } from "node:crypto";
import {
  type Program,
  type RunState,
  readRun,
  type Store,
  type StoreConnection,
  versionedName,
} from "../../actors/index.ts";
import { type ErrorInfo, isTroupeError, messageOf, TroupeError } from "../../machines/error.ts";
import type { RunStatus } from "../../machines/run.ts";
import { codec } from "../base/codec.ts";
import { defaultLogger } from "../base/logger.ts";
import type { Runnable } from "../base/runnable.ts";
import { resolveSettings } from "../base/settings.ts";
import { servicesFor } from "./assemble.ts";
import { programsOf, register } from "./registry.ts";

/** An unfinished run that some code could not continue. Of one that cannot be read, only the id is known. */
export interface StrandedRun {
  readonly id: string;
  readonly agent?: string;
  readonly version?: string | undefined;
  readonly status?: RunStatus;
  readonly reason: ErrorInfo;
}

const UNFINISHED: readonly RunStatus[] = ["PENDING", "READY", "RUNNING", "PAUSED"];
const PAGE_SIZE = 1000;

/** Puts every unfinished run of a store to these agents' code. It takes no lease, writes nothing, and calls no model, tool or step. */
export async function checkRuns(
  agents: readonly Runnable[],
  store: Store,
): Promise<{ checked: number; stranded: StrandedRun[] }> {
  const named = register(agents);
  const settings = resolveSettings({});
  const log = defaultLogger(settings.logLevel);
  const connection = await store.open({ owner: randomUUID(), leaseMs: settings.leaseMs, log, readsOnly: true });
  try {
    const programs = programsOf(named, settings, servicesFor([], connection, settings, log));
    const ids = await unfinishedIds(connection);
    const stranded: StrandedRun[] = [];
    for (const id of ids) {
      let run: RunState | undefined;
      try {
        run = await readRun(connection, id);
        // Any code can finish a run that is ending.
        if (run && !run.isOver) await checkRun(run, programs);
      } catch (error) {
        if (isTroupeError(error) && error.code === "STORE_FAILED") throw error;
        const reason = { code: isTroupeError(error) ? error.code : "CODE_CHANGED", message: messageOf(error) };
        const { agent, version } = run?.created ?? {};
        stranded.push({ id, agent, version, status: run?.standing.stage.name, reason });
      }
    }
    return { checked: ids.size, stranded };
  } finally {
    await connection.close();
  }
}

/** It looks twice, since a run of a store in use may move to a status that has been listed already. */
async function unfinishedIds(store: StoreConnection): Promise<Set<string>> {
  const ids = new Set<string>();
  for (const status of [...UNFINISHED, ...UNFINISHED]) {
    let cursor: string | undefined;
    do {
      const page = await store.list({ status, limit: PAGE_SIZE, cursor });
      for (const id of page.ids) ids.add(id);
      cursor = page.cursor;
    } while (cursor !== undefined);
  }
  return ids;
}

async function checkRun(run: RunState, programs: ReadonlyMap<string, Program>): Promise<void> {
  const { agent, version } = run.created;
  const program = programs.get(versionedName(run.created));
  if (!program && programs.has(agent))
    throw new TroupeError("UNKNOWN_VERSION", `It needs version "${version}" of "${agent}". Keep that one listed.`);
  if (!program) throw new TroupeError("UNKNOWN_AGENT", `It needs the agent "${agent}", which this code lacks.`);
  program.check(run);
  await program.rehearse?.(run);
  // An approval that could no longer be given as it was asked for holds the run up too.
  for (const asked of run.open())
    if (asked.question.kind === "approval") await program.checkAnswer(asked, codec.encode({ approve: true }, ""), run);
}
