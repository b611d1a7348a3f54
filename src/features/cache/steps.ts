import { WAITING } from "../../../actors/index.ts";
import { toTroupeError } from "../../../machines/error.ts";
import { codec } from "../../base/codec.ts";
import type { AgentStep } from "../../pipeline/state.ts";

export const checkCache: AgentStep = {
  name: "check_cache",
  // It records what it finds itself, because a hit no longer holds once the run is steered.
  derived: true,
  applies: ({ agent }) => agent.cache !== undefined,
  run: async (state, context) => (await import("./look-up.ts")).lookUp(state, context),
};

export const storeCache: AgentStep = {
  name: "store_cache",
  applies: ({ cacheKey }) => cacheKey !== undefined,
  async run(state, context) {
    // The run has its answer, which is worth more than the cache.
    const reason = await (await import("./keep.ts")).keep(state, context).catch((cause) => {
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
export function withGuardedHits(steps: readonly AgentStep[]): AgentStep[] {
  const made = steps.findLastIndex(({ name }) => name === "execute" || name === "parse_output");
  const stored = steps.indexOf(storeCache);
  return steps.map((step, index) => (made >= 0 && index > made && index < stored ? asGuard(step) : step));
}

function asGuard(step: AgentStep): AgentStep {
  return {
    ...step,
    always: true,
    async run(state, context) {
      if (!state.cacheKey || state.unguarded !== undefined) return step.run(state, context);
      const unguarded = codec.encode(state.output, "The run's output");
      const result = await step.run(state, context);
      return result === WAITING ? result : { unguarded, ...result };
    },
  };
}
