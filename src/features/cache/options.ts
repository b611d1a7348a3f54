import { z } from "zod";
import type { Encoded, RunState, StoreConnection } from "../../../actors/index.ts";
import * as shapes from "../../base/shapes.ts";
import type { PipelineState } from "../../pipeline/state.ts";
import { type Embedder, embedderSchema, type Vector } from "../../search/embedder.ts";
import type { SafetyState } from "../safety/guard.ts";

export interface CacheOptions<Run = unknown> {
  /** How long an answer is reused. An hour by default. */
  readonly ttlMs?: number;
  /** The most that one user's answers from this agent may take in the store. 1 MiB by default. The oldest make way. */
  readonly maxBytes?: number;
  /** Also reuses the answer to a text that means the same. */
  readonly byMeaning?: {
    readonly embedder: Embedder;
    /** The least cosine similarity that counts as the same. It has no default, because embedders differ. */
    readonly threshold: number;
  };
  /** Whatever else the answer depends on, such as a value in `dependencies`. */
  key?(run: Run): unknown;
}

/** What the cache is told of the agent's other features, so that it need not import them. */
export interface Cacheable {
  /** Everything known that the answer depends on, but for the input. The user and the agent's name choose the cache. */
  contextOf(state: CacheState): Promise<unknown>;
  /** Why another run may give a better answer than this one, if there is a reason. */
  shortfallOf(run: RunState): string | undefined;
  /** Records that a hit takes over from the run that gave the answer. Each is cached in a `field` beside it. */
  readonly carried: readonly { readonly field: string; readonly key: string; of(run: RunState): unknown }[];
}

export interface CachePolicy extends CacheOptions, Cacheable {
  readonly ttlMs: number;
  readonly maxBytes: number;
}

/** Digests of a run's input, and of all else that its answer depends on. */
export interface CacheKey {
  readonly input: string;
  readonly context: string;
  /** The input's, for a cache that goes by meaning. */
  readonly vector?: Vector | undefined;
}

const byMeaning = z.strictObject({ embedder: embedderSchema, threshold: z.number().positive().max(1) });

export const cacheSchema = shapes.switchOr(
  { ttlMs: shapes.count, maxBytes: shapes.count, key: shapes.fn, byMeaning },
  "ttlMs and maxBytes, which are whole numbers, key, and byMeaning: { embedder, threshold }",
);

export function cachePolicyFor(
  cache: boolean | CacheOptions | undefined,
  cacheable: Cacheable,
): CachePolicy | undefined {
  if (!cache) return undefined;
  const { ttlMs = 3_600_000, maxBytes = 2 ** 20, ...rest }: CacheOptions = cache === true ? {} : cache;
  return { ...rest, ...cacheable, ttlMs, maxBytes };
}

export type CacheState = SafetyState &
  PipelineState<{ readonly cache?: CachePolicy | undefined }, { readonly store: StoreConnection }> & {
    /** Under which the answer may be cached. */
    readonly cacheKey?: CacheKey | undefined;
    readonly isCacheHit?: boolean;
    /** The answer as it was before its guards. */
    readonly unguarded?: Encoded;
  };
