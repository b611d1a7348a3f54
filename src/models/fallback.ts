import type { ErrorCode } from "../../machines/error.ts";
import type { Model } from "./model.ts";
import type { ModelChoice } from "./resolve.ts";

/** Models to try in turn, by the kind of failure. */
export interface FallbackChains<Item = Model> {
  readonly rateLimit?: readonly Item[];
  readonly contextOverflow?: readonly Item[];
  /** For any failure that has no chain of its own. */
  readonly other?: readonly Item[];
}

/** A list serves every kind of failure. */
export type Fallback = readonly ModelChoice[] | FallbackChains<ModelChoice>;

interface ChainedModel extends Model {
  readonly chains?: FallbackChains;
}

/** A model that carries its fallbacks to whichever step asks it. */
export function withFallback(model: Model, chains: FallbackChains | undefined): Model {
  if (!chains) return model;
  const others = (chain: readonly Model[]): Model[] => chain.filter((each) => each !== model);
  const chained: ChainedModel = {
    ...model,
    id: model.id,
    // The prompt is built once, for whichever of them answers.
    strictOutput: [model, ...Object.values(chains).flat()].every((each) => each.strictOutput),
    generate: (request, context) => model.generate(request, context),
    chains: Object.fromEntries(Object.entries(chains).map(([kind, chain]) => [kind, others(chain)])),
  };
  return chained;
}

export function fallbacksAfter({ chains }: ChainedModel, code: ErrorCode): readonly Model[] {
  // Asking around until some model agrees would defeat a content filter.
  if (!chains || code === "MODEL_REFUSED") return [];
  if (code === "MODEL_RATE_LIMIT" && chains.rateLimit) return chains.rateLimit;
  if (code === "MODEL_CONTEXT_OVERFLOW" && chains.contextOverflow) return chains.contextOverflow;
  return chains.other ?? [];
}
