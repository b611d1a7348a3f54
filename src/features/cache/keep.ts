import { type RunContext, reportsOf, sourcesOf } from "../../../actors/index.ts";
import { codec } from "../../base/codec.ts";
import type { PipelineState } from "../../pipeline/state.ts";
import type { CacheKey, CachePolicy } from "./options.ts";
import { obstacleIn } from "./reusable.ts";
import { type CachedAnswer, shelfAddress, shelfAt } from "./shelf.ts";

/** Caches the run's answer, or gives the reason why not. */
export async function keep(state: PipelineState, { run, host }: RunContext): Promise<string | undefined> {
  if (state.guard?.vault.isEmpty === false) return "the run has placeholders, which stand for nothing in another";
  const obstacle = await obstacleIn(run, host.store);
  if (obstacle) return obstacle;
  const { ttlMs, maxBytes } = state.agent.cache as CachePolicy;
  const passages = sourcesOf(run, codec);
  const answer: CachedAnswer = {
    type: "answer.cached",
    run: run.id,
    ...(state.cacheKey as CacheKey),
    retrieved: passages && codec.encode({ passages }, "The sources"),
    reports: reportsOf(run),
    expiresAt: Date.now() + ttlMs,
    output: state.unguarded === undefined ? codec.encode(state.output, "The run's output") : state.unguarded,
  };
  const fits = await shelfAt(host.store, shelfAddress(state.userId, state.agent.name)).put(answer, maxBytes);
  return fits ? undefined : `the answer is over the cache's maxBytes of ${maxBytes}`;
}
