import type { Codec, Encoded } from "../journal/entries.ts";
import type { RunState } from "./run-state.ts";

export const RETRIEVAL_STEP = "retrieve_knowledge";
export const RETRIEVAL_RECORD = `step:${RETRIEVAL_STEP}`;

/** A piece of knowledge, and where it is from. */
export interface SourcedPassage {
  /** How to cite it: a document's name, with the heading or page if there is one. */
  readonly source: string;
  readonly text: string;
  readonly document?: string | undefined;
  readonly heading?: string | undefined;
  readonly page?: number | undefined;
}

export function sourcesOf({ records }: RunState, codec: Codec): readonly SourcedPassage[] | undefined {
  const recorded = records.get(RETRIEVAL_RECORD) as Encoded | undefined;
  return recorded && (codec.decode(recorded) as { passages?: SourcedPassage[] } | undefined)?.passages;
}
