import type { RunState } from "../../actors/state/run-state.ts";
import type { ToolSpec } from "../models/model.ts";
import type { Settings } from "../settings.ts";
import type { Catalog, Shelf } from "./catalog.ts";
import { namesFound, searching } from "./search-tool.ts";
import type { Tool } from "./tool.ts";

/** Providers refuse a request with more tools than this. Past it, the tools found longest ago make way. */
const MAX_OFFERED = 128;

export interface Demand {
  readonly scopes: readonly string[];
  readonly settings: Settings;
  /** The texts that tools should be relevant to. Asked for only when there are too many to offer whole. */
  query(): readonly string[];
}

/** The tools that one run's model is shown, which follow their health and the model's searches from turn to turn. */
export class Offer {
  /** What the run begins with. */
  readonly first: readonly ToolSpec[];
  readonly #catalog: Catalog;
  readonly #demand: Demand;
  #shelf: Shelf;
  #chosen: readonly ToolSpec[];
  #latest: { readonly foundCount: number; readonly specs: readonly ToolSpec[] } | undefined;

  constructor(catalog: Catalog, demand: Demand) {
    this.#catalog = catalog;
    this.#demand = demand;
    this.#shelf = catalog.shelfFor(demand.scopes);
    this.#chosen = this.#choose();
    this.first = this.#chosen;
  }

  /** The same array until something changes. If a later step has replaced `first`, its choice, `given`, stands. */
  forTurn(given: readonly ToolSpec[], run: RunState): readonly ToolSpec[] {
    const shelf = this.#catalog.shelfFor(this.#demand.scopes);
    if (shelf !== this.#shelf) {
      this.#shelf = shelf;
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
      if (!tool || !shelf.tools.has(tool) || chosen.some((spec) => spec.name === name)) continue;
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
      const shelf = this.#catalog.shelfFor(this.#demand.scopes);
      const named = tools.get(query.trim());
      if (named && shelf.tools.has(named)) return [named];
      return search.index.find([query], this.#demand.settings.toolsPerSearch, (tool) => shelf.tools.has(tool));
    });
  }

  #choose(): readonly ToolSpec[] {
    const { tools, specs, alwaysOffered } = this.#shelf;
    const { search } = this.#catalog;
    const { maxWholeTools, toolsPerSearch } = this.#demand.settings;
    if (!search || specs.length <= maxWholeTools || specs.length === alwaysOffered.length) return specs;
    const isEligible = (tool: Tool): boolean => !tool.alwaysOffered && tools.has(tool);
    const relevant = search.index.find(this.#demand.query(), toolsPerSearch, isEligible);
    // The tools that every run gets come first, where providers' prompt caches can hit.
    return [...alwaysOffered, search.tool.spec, ...relevant.map(({ spec }) => spec)];
  }
}
