import type { ToolSpec } from "../models/model.ts";
import { missingScopes } from "./clearance.ts";
import type { HealthMonitor } from "./health.ts";
import { searchTool, searchToolName } from "./search-tool.ts";
import type { Tool } from "./tool.ts";
import type { ToolIndex } from "./tool-index.ts";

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
    if (isLarge || list.some((tool) => health.statusOf(tool) === "unchecked"))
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
      (tool) => this.#health.statusOf(tool) === "healthy" && missingScopes(tool, scopes).length === 0,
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
