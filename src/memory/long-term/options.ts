import { z } from "zod";
import { TroupeError } from "../../../machines/error.ts";
import type { Model } from "../../models/model.ts";
import { type ModelChoice, modelSchema, resolveModel } from "../../models/resolve.ts";
import { type Embedder, embedderSchema } from "../../search/embedder.ts";
import * as shapes from "../../shapes.ts";
import type { MemoryKind } from "./memory.ts";

export interface MemoryOptions {
  /** Named facts about the user, all of which are in every prompt. On by default. */
  readonly profile?: boolean;
  /** Other facts about the user, recalled when they bear on a request. On by default. */
  readonly memories?: boolean;
  /** Lessons on how to work for the user. On by default. */
  readonly learnings?: boolean;
  /** Knowledge for all of the agent's users. Off by default, because a person has to approve each piece. */
  readonly culture?: boolean;
  /** The model that extracts and evaluates. The run's own, by default. */
  readonly model?: ModelChoice;
  /** Makes recall go by meaning as well as by words. */
  readonly embedder?: Embedder;
  /** The most that is recalled for one request or search. 6 by default. */
  readonly topK?: number;
}

export interface MemoryConfig {
  readonly kinds: readonly MemoryKind[];
  readonly model: Model | undefined;
  readonly embedder: Embedder | undefined;
  readonly topK: number;
}

const on = z.boolean();

export const memorySchema = z.union(
  [
    on,
    z
      .strictObject({
        profile: on,
        memories: on,
        learnings: on,
        culture: on,
        model: modelSchema,
        embedder: embedderSchema,
        topK: shapes.count,
      })
      .partial(),
  ],
  "must be true, false, or an object with any of profile, memories, learnings and culture (booleans), model, embedder and topK (a whole number above 0)",
);

export function memoryFor(
  { memory, model: agentsModel }: { readonly memory?: boolean | MemoryOptions; readonly model: unknown },
  what: string,
): MemoryConfig | undefined {
  if (!memory) return undefined;
  const options: MemoryOptions = memory === true ? {} : memory;
  const { profile = true, memories = true, learnings = true, culture = false, model, embedder, topK = 6 } = options;
  const switches = { profile, memory: memories, learning: learnings, culture };
  const kinds = (Object.keys(switches) as MemoryKind[]).filter((kind) => switches[kind]);
  if (kinds.length === 0) return undefined;
  if (model === undefined && typeof agentsModel === "function") {
    const reason = "memory is evaluated after the run has ended, when its model function cannot be asked";
    throw new TroupeError("INVALID_DEFINITION", `${what}: ${reason}. Set memory.model.`);
  }
  return { kinds, model: model === undefined ? undefined : resolveModel(model), embedder, topK };
}
