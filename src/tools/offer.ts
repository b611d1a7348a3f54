import type { RunState } from "../../actors/index.ts";
import type { Settings } from "../base/settings.ts";
import type { ToolSpec } from "../models/model.ts";
import type { Catalog, UsableTools } from "./catalog.ts";
import { namesFound, searching } from "./search-tool.ts";
import type { Tool } from "./tool.ts";
import type { ToolIndex } from "./tool-index.ts";

/** Providers refuse a request with more tools than this. Past it, the tools found longest ago make way. */
const MAX_OFFERED = 128;

/** A conversation gathers up to this many times `toolsPerSearch`. Past it, the tools wanted longest ago make way. */
const MAX_GATHERED = 3;
/** "Shall I cancel it?" calls for a tool, but an answer touches on many, so it brings only this share of a search. */
const ANSWER_SHARE = 1 / 3;

/** Something in a conversation that points to tools. */
export type Mention =
  | { readonly by: "user" | "assistant"; readonly texts: readonly string[] }
  | { readonly by: "call"; readonly name: string };

export interface Demand {
  readonly scopes: readonly string[];
  readonly settings: Settings;
  /** Oldest first, ending with the input. Asked for only when there are too many tools to offer whole. */
  mentions(): readonly Mention[];
}

/** The tools that one run's model is shown, which follow their health and the model's searches from turn to turn. */
export class Offer {
  /** What the run begins with. */
  readonly first: readonly ToolSpec[];
  readonly #catalog: Catalog;
  readonly #demand: Demand;
  #usable: UsableTools;
  #chosen: readonly ToolSpec[];
  #latest: { readonly foundCount: number; readonly specs: readonly ToolSpec[] } | undefined;

  constructor(catalog: Catalog, demand: Demand) {
    this.#catalog = catalog;
    this.#demand = demand;
    this.#usable = catalog.usableWith(demand.scopes);
    this.#chosen = this.#choose();
    this.first = this.#chosen;
  }

  /** The same array until something changes. If a later step has replaced `first`, its choice, `given`, stands. */
  forTurn(given: readonly ToolSpec[], run: RunState): readonly ToolSpec[] {
    const usable = this.#catalog.usableWith(this.#demand.scopes);
    if (usable !== this.#usable) {
      this.#usable = usable;
      this.#chosen = this.#choose();
      this.#latest = undefined;
    }
    const chosen = given === this.first ? this.#chosen : given;
    const { search, tools } = this.#catalog;
    const names = search && namesFound(run, search.tool.name);
    if (!names?.length) return chosen;
    if (this.#latest?.foundCount === names.length) return this.#latest.specs;

    const found = new Set<ToolSpec>();
    for (const name of names) {
      const tool = tools.get(name);
      if (!tool || !usable.tools.has(tool) || chosen.some((spec) => spec.name === name)) continue;
      found.delete(tool.spec);
      found.add(tool.spec);
    }
    const room = Math.max(MAX_OFFERED - chosen.length, this.#demand.settings.toolsPerSearch);
    this.#latest = { foundCount: names.length, specs: [...chosen, ...[...found].slice(-room)] };
    return this.#latest.specs;
  }

  /** The search tool, if that is what the name means. */
  builtIn(name: string): Tool | undefined {
    const { search, tools } = this.#catalog;
    if (search?.tool.name !== name) return undefined;
    return searching(search.tool, (query) => {
      const usable = this.#catalog.usableWith(this.#demand.scopes);
      const named = tools.get(query.trim());
      if (named && usable.tools.has(named)) return [named];
      return search.index.find([query], this.#demand.settings.toolsPerSearch, (tool) => usable.tools.has(tool));
    });
  }

  #choose(): readonly ToolSpec[] {
    const { tools, specs, alwaysOffered } = this.#usable;
    const { search } = this.#catalog;
    const { maxWholeTools } = this.#demand.settings;
    if (!search || specs.length <= maxWholeTools || specs.length === alwaysOffered.length) return specs;
    const relevant = this.#gather(search.index, (tool) => !tool.alwaysOffered && tools.has(tool));
    // The tools that every run gets come first, where providers' prompt caches can hit.
    return [...alwaysOffered, search.tool.spec, ...relevant.map(({ spec }) => spec)];
  }

  /** In the order of their first mention, so that a turn which needs nothing new has the last turn's very tools. */
  #gather(index: ToolIndex, isEligible: (tool: Tool) => boolean): Tool[] {
    const { toolsPerSearch } = this.#demand.settings;
    const toolsFor = (mention: Mention): Tool[] => {
      if (mention.by === "call") return [this.#catalog.tools.get(mention.name) ?? []].flat().filter(isEligible);
      const limit = mention.by === "user" ? toolsPerSearch : Math.ceil(toolsPerSearch * ANSWER_SHARE);
      return index.find(mention.texts, limit, isEligible);
    };
    const wanted = this.#demand.mentions().map(toolsFor);
    const most = Math.max(Math.min(toolsPerSearch * MAX_GATHERED, MAX_OFFERED / 2), toolsPerSearch);
    const kept = new Set([...new Set(wanted.toReversed().flat())].slice(0, most));
    return [...new Set(wanted.flat())].filter((tool) => kept.has(tool));
  }
}
