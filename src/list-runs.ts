import type { Run } from "../actors/run.ts";
import type { StoreConnection } from "../actors/store.ts";
import type { Supervisor } from "../actors/supervisor.ts";
import { isTroupeError, messageOf } from "../machines/error.ts";
import type { Executor } from "./executor/executor.ts";

export interface RunPage {
  runs: Run[];
  /** Absent on the last page. */
  cursor?: string;
}

/** A page of this runtime's store. A run that cannot be read is logged and left out. */
export async function listRuns(
  query: Parameters<StoreConnection["list"]>[0],
  { store, log }: Supervisor,
  executor: Executor,
): Promise<RunPage> {
  const { ids, cursor } = await store.list(query);
  const read = (id: string): Promise<Run | undefined> =>
    executor.get(id).catch((error) => {
      if (!isTroupeError(error) || error.code === "STORE_FAILED") throw error;
      log.warn({ runId: id, error: messageOf(error) }, "a listed run cannot be read");
      return undefined;
    });
  // A run may have moved on since the index was read.
  const runs = (await Promise.all(ids.map(read))).filter(
    (run): run is Run => !!run && run.status === (query.status ?? run.status),
  );
  return cursor === undefined ? { runs } : { runs, cursor };
}
