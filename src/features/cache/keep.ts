import { type RunContext, type RunState, readRun, type StoreConnection } from "../../../actors/index.ts";
import { codec } from "../../base/codec.ts";
import { replyKey } from "../../pipeline/conversation.ts";
import { type CachedAnswer, cacheAddress, cacheAt } from "./answer-cache.ts";
import type { CacheKey, CachePolicy, CacheState } from "./options.ts";

/** Caches the run's answer, or gives the reason why not. */
export async function keep(state: CacheState, { run, host }: RunContext): Promise<string | undefined> {
  if (state.guard?.vault.isEmpty === false) return "the run has placeholders, which stand for nothing in another";
  const { ttlMs, maxBytes, carried, shortfallOf } = state.agent.cache as CachePolicy;
  const obstacle = await obstacleIn(run, shortfallOf, host.store);
  if (obstacle) return obstacle;
  const answer: CachedAnswer = {
    type: "answer.cached",
    run: run.id,
    ...(state.cacheKey as CacheKey),
    ...Object.fromEntries(carried.map(({ field, of }) => [field, of(run)])),
    expiresAt: Date.now() + ttlMs,
    output: state.unguarded === undefined ? codec.encode(state.output, "The run's output") : state.unguarded,
  };
  const fits = await cacheAt(host.store, cacheAddress(state.userId, state.agent.name)).put(answer, maxBytes);
  return fits ? undefined : `the answer is over the cache's maxBytes of ${maxBytes}`;
}

/** Why the run's answer cannot stand in for another run's, if it cannot. */
async function obstacleIn(
  run: RunState,
  shortfallOf: CachePolicy["shortfallOf"],
  store: StoreConnection,
): Promise<string | undefined> {
  const own = ownObstacleIn(run) ?? shortfallOf(run);
  if (own) return `"${run.created.agent}" ${own}`;
  for (const { id, agent, isRemote } of run.hasChildren ? run.family.children.values() : []) {
    if (isRemote) return `"${agent}" is remote, so what it did is not known`;
    const child = await readRun(store, id);
    const obstacle = hasSucceeded(child) ? await obstacleIn(child, shortfallOf, store) : `"${agent}" did not succeed`;
    if (obstacle) return obstacle;
  }
  return undefined;
}

export function hasSucceeded(run: RunState | undefined): run is RunState {
  return run?.standing.stage.name === "SUCCEEDED";
}

function ownObstacleIn({ steers, questions, hasEffects, calls, records }: RunState): string | undefined {
  if (steers.length > 0) return "was steered";
  if (questions.size > 0) return "paused";
  if (hasEffects) return "called a tool that is not a read";
  for (let turn = 1; records.has(replyKey(turn)); turn++) {
    const { opaque, sources } = records.get(replyKey(turn)) ?? {};
    if (opaque?.toolChars || sources) return "used a provider's own tool";
  }
  for (const { tool, result } of calls.values()) {
    if (result?.isError) return `got an error from "${tool}"`;
    if (result?.state ?? result?.metadata) return `changed its state or metadata in "${tool}"`;
  }
  return undefined;
}
