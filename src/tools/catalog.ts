import { z } from "zod";
import type { RunState } from "../../actors/index.ts";
import type { Settings } from "../base/settings.ts";
import type { ToolSpec } from "../models/model.ts";
import type { Collections } from "../search/collections.ts";
import { missingScopes } from "./clearance.ts";
import type { HealthMonitor } from "./health.ts";
import { ResultCache } from "./result-cache.ts";
import { type Tool, tool } from "./tool.ts";
import type { ToolIndex } from "./tool-index.ts";
import type { Toolbox } from "./toolbox.ts";

/** What every run may use of its runtime. */
export interface Services {
  readonly tools: ToolServices;
  readonly collections: Collections;
}

/** What one runtime keeps about its agents' tools. Agents hold no state, so two runtimes share none of it. */
export class ToolServices {
  readonly health: HealthMonitor;
  readonly results: ResultCache;
  readonly #settings: Settings;
  readonly #catalogs = new WeakMap<object, Catalog>();

  constructor(health: HealthMonitor, settings: Settings) {
    this.health = health;
    this.results = new ResultCache(settings.toolCacheBytes);
    this.#settings = settings;
  }

  catalogOf({ all }: Toolbox): Catalog {
    let catalog = this.#catalogs.get(all);
    if (!catalog) {
      catalog = new Catalog(all, this.health, this.#settings.maxWholeTools);
      this.#catalogs.set(all, catalog);
    }
    return catalog;
  }
}

/** For how many different sets of scopes the usable tools are remembered. */
const MAX_SCOPE_SETS = 256;

/** The tools that are healthy and that some set of scopes permits. */
export interface UsableTools {
  readonly tools: ReadonlySet<Tool>;
  /** Runs that are offered everything share this array, so that models convert it once. */
  readonly specs: readonly ToolSpec[];
  readonly alwaysOffered: readonly ToolSpec[];
}

/** What is worked out once from an agent's tools, so that a run's cost does not grow with their number. */
export class Catalog {
  readonly tools: ReadonlyMap<string, Tool>;
  /** Present, once `preparing` is over, if the tools are too many to offer whole. */
  search: { readonly index: ToolIndex; readonly tool: Tool } | undefined;
  /** Present until the tools have had their first health check and the index is built. */
  preparing: Promise<void> | undefined;
  readonly #health: HealthMonitor;
  readonly #scopesAskedFor: ReadonlySet<string>;
  readonly #usableByScopes = new Map<string, UsableTools>();
  #healthVersion = -1;

  constructor(tools: ReadonlyMap<string, Tool>, health: HealthMonitor, maxWholeTools: number) {
    const list = [...tools.values()];
    this.tools = tools;
    this.#health = health;
    this.#scopesAskedFor = new Set(list.flatMap(({ scopes }) => scopes ?? []));
    const isLarge = list.length > maxWholeTools;
    if (isLarge || list.some((tool) => tool.health && health.statusOf(tool) === "unchecked"))
      this.preparing = this.#prepare(list, isLarge);
  }

  /** The same object until a tool's health changes. */
  usableWith(scopes: readonly string[]): UsableTools {
    if (this.#healthVersion !== this.#health.version) this.#usableByScopes.clear();
    this.#healthVersion = this.#health.version;
    const key = scopes.length === 0 ? "" : JSON.stringify(scopes.filter((scope) => this.#scopesAskedFor.has(scope)));
    const known = this.#usableByScopes.get(key);
    if (known) return known;

    const allowed = [...this.tools.values()].filter(
      (tool) => (!tool.health || this.#health.statusOf(tool) === "healthy") && missingScopes(tool, scopes).length === 0,
    );
    const usable = {
      tools: new Set(allowed),
      specs: allowed.map(({ spec }) => spec),
      alwaysOffered: allowed.filter((tool) => tool.alwaysOffered).map(({ spec }) => spec),
    };
    if (this.#usableByScopes.size >= MAX_SCOPE_SETS) this.#usableByScopes.clear();
    this.#usableByScopes.set(key, usable);
    return usable;
  }

  async #prepare(list: readonly Tool[], isLarge: boolean): Promise<void> {
    await this.#health.checked(list);
    if (isLarge) {
      const { ToolIndex } = await import("./tool-index.ts");
      this.search = { index: new ToolIndex(list), tool: searchTool(searchToolName(this.tools)) };
    }
    this.preparing = undefined;
  }
}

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
export class ToolOffer {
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
    const find = (query: string): readonly Tool[] => {
      const usable = this.#catalog.usableWith(this.#demand.scopes);
      const named = tools.get(query.trim());
      if (named && usable.tools.has(named)) return [named];
      return search.index.find([query], this.#demand.settings.toolsPerSearch, (tool) => usable.tools.has(tool));
    };
    return { ...search.tool, execute: (args) => describeFound(find((args as { query: string }).query)) };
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

/** How much of a description a search shows. The model gets all of it with the tool. */
const SUMMARY_CHARS = 160;
const FOUND_LINE = /^- ([\w-]+)/gm;

/** The agent's own tools keep their names. */
export function searchToolName(tools: ReadonlyMap<string, Tool>): string {
  let name = "search_tools";
  while (tools.has(name)) name += "_";
  return name;
}

/** The tool through which a model gets those it was not offered. `ToolOffer` gives it something to search. */
function searchTool(name: string): Tool {
  return tool({
    name,
    description:
      "Find more tools. Only some of the available tools are listed, so search before you conclude that " +
      "something cannot be done. The tools found can be called from your next turn on.",
    inputSchema: z.object({ query: z.string().describe("Keywords for what the tool should do, or its name.") }),
    effect: "read",
    execute: () => describeFound([]),
  });
}

function describeFound(tools: readonly Tool[]): string {
  if (tools.length === 0) return "No tool matches. Try other keywords.";
  return `These tools can now be called:\n${tools.map(describeTool).join("\n")}`;
}

export function describeTool({ spec }: Tool): string {
  return `- ${spec.name}: ${spec.description.slice(0, SUMMARY_CHARS).replace(/\s+/g, " ").toWellFormed()}`;
}

/** The names that a run's searches have given the model. They are read from its journal, so nothing can lose them. */
function namesFound({ calls }: RunState, searchName: string): string[] {
  const names: string[] = [];
  for (const { tool, result } of calls.values()) {
    if (tool !== searchName || !result || result.isError) continue;
    for (const [, name] of result.content.matchAll(FOUND_LINE)) names.push(name as string);
  }
  return names;
}
