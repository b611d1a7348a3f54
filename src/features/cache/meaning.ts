import type { RunContext } from "../../../actors/index.ts";
import { isTroupeError } from "../../../machines/error.ts";
import type { PipelineState } from "../../pipeline/state.ts";
import { type Embedder, embed, type Vector } from "../../search/embedder.ts";
import { shortened } from "../../search/query.ts";
import type { CachedAnswer } from "./shelf.ts";

/** Only a text that an embedder takes whole has one: the rest of it, or a field of an object, could change the answer. */
export async function meaningOf(
  { input }: PipelineState,
  embedder: Embedder,
  context: RunContext,
): Promise<Vector | undefined> {
  if (typeof input !== "string" || input === "" || shortened(input) !== input) return undefined;
  try {
    return (await embed(embedder, [input], context.signal))[0];
  } catch (error) {
    if (!isTroupeError(error)) throw error;
    context.emit({
      type: "run.warned",
      code: error.code,
      message: `The cache went by exact text alone. ${error.message}`,
    });
    return undefined;
  }
}

/** Nearest first. */
export function nearest(
  answers: readonly CachedAnswer[],
  query: Vector,
  threshold: number,
): { answer: CachedAnswer; similarity: number }[] {
  const wanted = floatsOf(query);
  const similarityTo = (vector: Vector): number =>
    floatsOf(vector).reduce((sum, value, at) => sum + value * (wanted[at] as number), 0);
  return answers
    .flatMap((answer) =>
      answer.vector?.space === query.space ? { answer, similarity: similarityTo(answer.vector) } : [],
    )
    .filter(({ similarity }) => similarity >= threshold)
    .sort((a, b) => b.similarity - a.similarity);
}

function floatsOf({ floats }: Vector): Float32Array {
  return new Float32Array(new Uint8Array(Buffer.from(floats, "base64")).buffer);
}
