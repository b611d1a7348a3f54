import { TroupeError } from "../../machines/error.ts";
import type { Tool } from "./tool.ts";

/** Tools that come from somewhere else and may change, such as those of an MCP server. */
export interface ToolSource {
  readonly kind: "tool-source";
  /** The tools as they are now. The same array, until they change. */
  readonly tools: readonly Tool[];
  /** A runtime holds its agents' sources until it closes. With no holder left, a source lets go of its connection. */
  hold(): () => Promise<void>;
}

/** An agent's tools by name, kept level with its sources. */
export class Toolbox {
  readonly sources: readonly ToolSource[];
  readonly #own = new Map<string, Tool>();
  #listed: (readonly Tool[])[] = [];
  #all: ReadonlyMap<string, Tool> = this.#own;

  constructor(items: readonly (Tool | ToolSource)[], what: string) {
    this.sources = items.filter((item) => item.kind === "tool-source");
    const names = new Set<string>();
    for (const tool of items.flatMap((item) => (item.kind === "tool" ? item : item.tools))) {
      if (names.has(tool.name))
        throw new TroupeError("INVALID_DEFINITION", `${what} has two tools named "${tool.name}".`);
      names.add(tool.name);
    }
    for (const item of items) if (item.kind === "tool") this.#own.set(item.name, item);
  }

  /** The same map until a source changes, so what is worked out from it can be kept. */
  get all(): ReadonlyMap<string, Tool> {
    if (this.sources.every((source, index) => source.tools === this.#listed[index])) return this.#all;
    this.#listed = this.sources.map((source) => source.tools);
    const all = new Map(this.#own);
    // A server cannot take over a name by adding a tool later.
    for (const tool of this.#listed.flat()) if (!all.has(tool.name)) all.set(tool.name, tool);
    this.#all = all;
    return all;
  }
}
