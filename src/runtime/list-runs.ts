import { setImmediate } from "node:timers/promises";
import { type Run, type RunQuery, Serial, type Supervisor } from "../../actors/index.ts";
import { isTroupeError, messageOf } from "../../machines/error.ts";
import { agentFollowedBy } from "../features/memory/handover.ts";
import type { RunExecutor } from "./executor/executor.ts";

export interface RunPage {
  runs: Run[];
  /** Absent on the last page. */
  cursor?: string;
}

/** A page of this runtime's store. Follow-ups are in it only if they wait for a person, or are asked for by name. */
export async function listRuns(query: RunQuery, supervisor: Supervisor, executor: RunExecutor): Promise<RunPage> {
  const isShown = ({ agent, status }: Run): boolean =>
    query.agent !== undefined || status === "PAUSED" || agentFollowedBy(agent) === undefined;
  const runs: Run[] = [];
  for (let { cursor } = query; ; ) {
    const page = await readPage({ ...query, cursor, limit: query.limit - runs.length }, supervisor, executor);
    const shown = page.runs.filter(isShown);
    runs.push(...shown);
    if (page.cursor === undefined || shown.length === page.runs.length) return { ...page, runs };
    cursor = page.cursor;
  }
}

/** A run that cannot be read is logged and left out. */
async function readPage(query: RunQuery, { store, log }: Supervisor, executor: RunExecutor): Promise<RunPage> {
  const { ids, cursor } = await store.list(query);
  const read = (id: string): Promise<Run | undefined> =>
    executor.get({ id }).catch((error) => {
      if (!isTroupeError(error) || error.code === "STORE_FAILED") throw error;
      log.warn({ runId: id, error: messageOf(error) }, "a listed run cannot be read");
      return undefined;
    });
  // A read folds a whole journal, so each begins in a turn of the event loop of its own.
  const turns = new Serial();
  const reads = ids.map((id) => turns.run(() => setImmediate()).then(() => read(id)));
  // A run may have moved on since the index was read.
  const runs = (await Promise.all(reads)).filter(
    (run): run is Run => !!run && run.status === (query.status ?? run.status),
  );
  return cursor === undefined ? { runs } : { runs, cursor };
}
