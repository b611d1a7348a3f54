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

/** Each once, in the place where it came first. */
export function distinctPassages(passages: readonly SourcedPassage[]): SourcedPassage[] {
  return [...new Map(passages.map((one) => [passageKey(one), one])).values()];
}

declare module "../../actors/index.ts" {
  interface RunParts {
    /** For an agent with `knowledge`: the passages that were retrieved, best first. Then what its provider has cited. */
    readonly sources?: readonly SourcedPassage[];
  }
}
