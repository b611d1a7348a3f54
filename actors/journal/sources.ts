import type { Codec, Encoded } from "./entries.ts";
import type { RunState } from "./run-state.ts";
import { isUnderPolicies } from "./withheld.ts";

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
  /** For what a provider's own tool has found. Its `text` is often empty. */
  readonly url?: string | undefined;
  readonly title?: string | undefined;
}

export function passageKey({ source, text }: SourcedPassage): string {
  return `${source}\n${text}`;
}

export function searchKey(number: number): string {
  return `sources:${number}`;
}

/** The passages of each search that the model has made of its knowledge. */
export function searchesIn({ records }: RunState): Encoded[] {
  const searches: Encoded[] = [];
  for (let number = 1; records.has(searchKey(number)); number++)
    searches.push(records.get(searchKey(number)) as Encoded);
  return searches;
}

export function passedSourcesKey(turn: number): string {
  return `policy:sources:${turn}`;
}

export function sourcesOf(state: RunState, codec: Codec): readonly SourcedPassage[] | undefined {
  const recorded = state.records.get(RETRIEVAL_RECORD) as Encoded | undefined;
  const retrieved = recorded && (codec.decode(recorded) as { passages?: SourcedPassage[] } | undefined)?.passages;
  const searched = searchesIn(state).flatMap((passages) => codec.decode(passages) as SourcedPassage[]);
  const later = [...searched, ...foundByProvider(state, codec)];
  if (later.length === 0) return retrieved;
  return [...new Map([...(retrieved ?? []), ...later].map((one) => [passageKey(one), one])).values()];
}

/** Each once, though providers repeat a source whenever they cite it. */
function foundByProvider(state: RunState, codec: Codec): SourcedPassage[] {
  const found = new Map<string, SourcedPassage>();
  for (let turn = 1; state.records.has(`reply:${turn}`); turn++) {
    let sources = (state.records.get(`reply:${turn}`) as { sources?: SourcedPassage[] } | undefined)?.sources;
    if (sources && isUnderPolicies(state))
      sources = codec.decode(state.records.get(passedSourcesKey(turn)) as Encoded | undefined) as typeof sources;
    for (const one of sources ?? []) {
      const key = passageKey(one);
      found.set(key, { ...one, ...found.get(key) });
    }
  }
  return [...found.values()];
}
