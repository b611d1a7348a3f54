import { WAITING } from "../../../actors/index.ts";
import { toTroupeError } from "../../../machines/error.ts";
import { codec } from "../../base/codec.ts";
import { parseOutput } from "../../pipeline/parse-output.ts";
import type { AgentStep } from "../../pipeline/state.ts";
import { outputPolicy } from "../safety/steps.ts";
import type { CacheState } from "./options.ts";

export const checkCache: AgentStep<CacheState> = {
  name: "check_cache",
  // It records what it finds itself, because a hit no longer holds once the run is steered.
  derived: true,
  applies: ({ agent }) => agent.cache !== undefined,
  run: async (state, context) => (await import("./cache.ts")).lookUp(state, context),
};

export const storeCache: AgentStep<CacheState> = {
  name: "store_cache",
  applies: ({ cacheKey }) => cacheKey !== undefined,
  async run(state, context) {
    // The run has its answer, which is worth more than the cache.
    const reason = await (await import("./cache.ts")).storeAnswer(state, context).catch((cause) => {
      const { code, message } = toTroupeError(cause, "STORE_FAILED", "The answer could not be cached");
      context.emit({ type: "run.warned", code, message });
      return message;
    });
    return { note: reason === undefined ? "stored" : `not stored: ${reason}` };
  },
};

/**
 * The steps between the making of an answer and `store_cache` guard it. The cache keeps the answer as it was before
 * them, and a hit goes through them, so that they see each answer exactly once.
 */
export function withGuardedHits(steps: readonly AgentStep<CacheState>[]): AgentStep<CacheState>[] {
  const answered = steps.findLastIndex(({ name }) => name === "execute" || name === "parse_output");
  const stored = steps.indexOf(storeCache);
  return steps.map((step, index) => {
    // The cache keeps an answer that has been parsed.
    if (step === parseOutput)
      return { ...step, applies: (state) => !state.isCacheHit && step.applies?.(state) !== false };
    return answered >= 0 && index > answered && index < stored ? asGuard(step) : step;
  });
}

function asGuard(step: AgentStep<CacheState>): AgentStep<CacheState> {
  return {
    ...step,
    always: true,
    async run(state, context) {
      if (!state.cacheKey) return step.run(state, context);
      const isFirst = state.unguarded === undefined;
      const unguarded = isFirst ? codec.encode(state.output, "The run's output") : undefined;
      const result = await step.run(state, context);
      if (result === WAITING) return result;
      if (step !== outputPolicy || result?.error || result?.output === state.output)
        return isFirst ? { unguarded, ...result } : result;
      // A policy has removed something, which the cache must not keep. It takes the policy's output instead, unless an
      // earlier guard has changed that too: a hit would go through that guard twice, so nothing is cached.
      return isFirst
        ? { ...result, unguarded: codec.encode(result?.output, "The run's output") }
        : { ...result, cacheKey: undefined };
    },
  };
}
