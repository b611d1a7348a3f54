import { setImmediate } from "node:timers/promises";
import type { z } from "zod";
import {
  isSettledByRuntime,
  type Run,
  type RunQuery,
  Serial,
  type Supervisor,
  WITHHELD,
} from "../../../actors/index.ts";
import { isTroupeError, messageOf } from "../../../machines/error.ts";
import { wordsIn } from "../../base/words.ts";
import { agentFollowedBy } from "../../features/memory/handover.ts";
import type { RunExecutor } from "../executor/executor.ts";
import type { listOptionsSchema } from "./options.ts";

/** A page that its filters have thinned is filled up from pages of at least this many. */
const REFILL = 50;

export interface RunPage {
  runs: Run[];
  /** Absent on the last page. */
  cursor?: string;
}

/** Where runs are listed and read. */
export interface RunSource {
  readonly supervisor: Pick<Supervisor, "store" | "log">;
  readonly executor: Pick<RunExecutor, "get">;
}

export async function listRuns(
  { text, ...query }: z.output<typeof listOptionsSchema>,
  source: RunSource,
): Promise<RunPage> {
  if (!text?.trim()) return findRuns(query, source);
  const words = [...wordsIn(text)];
  return words.length === 0 ? { runs: [] } : findRuns({ ...query, words }, source);
}

/** A store may give more than matches, and a run may have moved on since. So each is tested as its caller would see it. */
export async function findRuns(query: RunQuery, source: RunSource): Promise<RunPage> {
  const runs: Run[] = [];
  let { cursor } = query;
  for (let least = 0; ; ) {
    const room = query.limit - runs.length;
    const page = await source.supervisor.store.list({ ...query, cursor, limit: Math.max(room, least) });
    const found = (await readRuns(page.ids, source)).filter((run) => matches(run, query));
    // A cursor can only follow a whole page, so one with too many is read again in smaller ones.
    if (found.length > room) {
      least = Math.floor(page.ids.length / 2);
      continue;
    }
    runs.push(...found);
    cursor = page.cursor;
    if (cursor === undefined) return { runs };
    if (runs.length === query.limit) return { runs, cursor };
    if (found.length < page.ids.length) least ||= REFILL;
  }
}

function matches(run: Run, query: RunQuery): boolean {
  const { status, agent, tenantId, userId, sessionId, since, until, words } = query;
  const createdAt = Date.parse(run.createdAt);
  const isWanted = (wanted: string | null | undefined, value: string | undefined): boolean =>
    wanted === undefined || wanted === (value ?? null);
  const isKept =
    isWanted(status, run.status) &&
    isWanted(agent, run.agent) &&
    isWanted(tenantId, run.tenantId) &&
    isWanted(userId, run.userId) &&
    isWanted(sessionId, run.sessionId) &&
    isWanted(query.forkOf, run.forkOf?.id) &&
    (since === undefined || createdAt >= since) &&
    (until === undefined || createdAt < until) &&
    (run.parentId === undefined || !(query.roots || query.waiting)) &&
    (!query.waiting || !run.pending.every(isSettledByRuntime)) &&
    // Memory's follow-ups are shown only if they wait for a person, or are asked for by name.
    (agent !== undefined || run.status === "PAUSED" || agentFollowedBy(run.agent) === undefined);
  if (!isKept || !words) return isKept;
  const own = wordsIn([run.id, run.userId, [run.input, run.output].filter((value) => value !== WITHHELD)]);
  return words.every((word) => own.has(word));
}

/** A run that cannot be read is logged and left out. */
async function readRuns(ids: readonly string[], { supervisor, executor }: RunSource): Promise<Run[]> {
  const read = (id: string): Promise<Run | undefined> =>
    executor.get({ id }).catch((error) => {
      if (!isTroupeError(error) || error.code === "STORE_FAILED") throw error;
      supervisor.log.warn({ runId: id, error: messageOf(error) }, "a listed run cannot be read");
      return undefined;
    });
  // A read folds a whole journal, so each begins in a turn of the event loop of its own.
  const turns = new Serial();
  const runs = await Promise.all(ids.map((id) => turns.run(() => setImmediate()).then(() => read(id))));
  return runs.filter((run) => run !== undefined);
}
