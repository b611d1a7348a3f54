import { TroupeError, toTroupeError } from "../../machines/error.ts";
import * as shapes from "../base/shapes.ts";

/** Turns texts into vectors, one for each and in their order. */
export interface Embedder {
  /** Stored with each vector. It must change whenever the vectors would. */
  readonly id: string;
  embed(texts: readonly string[], context: { signal: AbortSignal }): Promise<number[][]>;
}

export const embedderSchema = shapes
  .having<Embedder>("embed", "must be an embedder, such as openaiEmbedder(name)")
  .refine(({ id }) => typeof id === "string" && id !== "", "must have an id");

/** The most that sqlite-vec takes. */
const MAX_DIMENSIONS = 8192;

/** Only vectors of one space can be compared. */
export interface Vector {
  /** Its embedder's id and its length. */
  readonly space: string;
  /** 32-bit floats scaled to a length of 1, in base64. */
  readonly floats: string;
}

export async function embed(
  embedder: Embedder,
  texts: readonly string[],
  signal: AbortSignal = new AbortController().signal,
): Promise<Vector[]> {
  if (texts.length === 0) return [];
  const who = `Embedder "${embedder.id}"`;
  let lists: number[][];
  try {
    lists = await embedder.embed(texts, { signal });
  } catch (error) {
    signal.throwIfAborted();
    throw toTroupeError(error, "EMBEDDER_FAILED", `${who} failed`);
  }
  const dimensions = lists?.[0]?.length ?? 0;
  const isSound = (list: number[]): boolean => list?.length === dimensions && list.every(Number.isFinite);
  if (
    !Array.isArray(lists) ||
    lists.length !== texts.length ||
    !dimensions ||
    dimensions > MAX_DIMENSIONS ||
    !lists.every(isSound)
  ) {
    const message = `${who} must give one list of numbers for each of its ${texts.length} texts, all of one length, from 1 to ${MAX_DIMENSIONS}.`;
    throw new TroupeError("EMBEDDER_FAILED", message);
  }
  return lists.map((list) => {
    const length = Math.hypot(...list) || 1;
    const floats = new Float32Array(list).map((value) => value / length);
    return { space: `${embedder.id} ${dimensions}`, floats: Buffer.from(floats.buffer).toString("base64") };
  });
}
