import { z } from "zod";
import { TroupeError } from "../../../machines/error.ts";
import * as shapes from "../../base/shapes.ts";
import type { Model } from "../../models/model.ts";
import { type ModelChoice, modelSchema, resolveOptionalModel } from "../../models/providers/resolve.ts";
import { type Embedder, embedderSchema } from "../../search/embedder.ts";
import type { MemoryKind } from "./memory.ts";

export interface MemoryOptions {
  /** Named facts about the user, all of which are in every prompt. On by default. */
  readonly profile?: boolean;
  /** Other facts about the user, and what was found or done for them. On by default. */
  readonly memories?: boolean;
  /** Lessons on how to work for the user. On by default. */
  readonly learnings?: boolean;
  /** Knowledge for all of the agent's users. Off by default, because a person has to approve each piece. */
  readonly culture?: boolean;
  /** The model that extracts and evaluates. The run's own, by default. */
  readonly model?: ModelChoice;
  /** Makes search go by meaning as well as by words. */
  readonly embedder?: Embedder;
  /** How much of learnings, memories and culture is in every prompt, whatever is asked. 8,000 by default. */
  readonly maxChars?: number;
  /** How many matches a search gives, and so how many of those that do not fit are recalled. 6 by default. */
  readonly topK?: number;
}

export interface MemoryConfig {
  readonly kinds: readonly MemoryKind[];
  readonly model: Model | undefined;
  readonly embedder: Embedder | undefined;
  readonly maxChars: number;
  readonly topK: number;
}

const on = z.boolean();

export const memorySchema = shapes.switchOr(
  {
    profile: on,
    memories: on,
    learnings: on,
    culture: on,
    model: modelSchema,
    embedder: embedderSchema,
    maxChars: z.int().nonnegative(),
    topK: shapes.count,
  },
  "profile, memories, learnings and culture (booleans), model, embedder, maxChars (a whole number) and topK (a whole number above 0)",
);

export function memoryFor(
  { memory, model: agentsModel }: { readonly memory?: boolean | MemoryOptions; readonly model: unknown },
  what: string,
): MemoryConfig | undefined {
  if (!memory) return undefined;
  const options: MemoryOptions = memory === true ? {} : memory;
  const { profile = true, memories = true, learnings = true, culture = false } = options;
  const { model, embedder, maxChars = 8000, topK = 6 } = options;
  const switches = { profile, memory: memories, learning: learnings, culture };
  const kinds = (Object.keys(switches) as MemoryKind[]).filter((kind) => switches[kind]);
  if (kinds.length === 0) return undefined;
  if (model === undefined && typeof agentsModel === "function") {
    const reason = "memory is evaluated after the run has ended, when its model function cannot be asked";
    throw new TroupeError("INVALID_DEFINITION", `${what}: ${reason}. Set memory.model.`);
  }
  return { kinds, model: resolveOptionalModel(model), embedder, maxChars, topK };
}
