import { type Catalog, describeTool } from "../../tools/catalog.ts";
import { missingScopes } from "../../tools/clearance.ts";
import type { Tool } from "../../tools/tool.ts";

export type Role = "agent" | "tool";

/** How many names are suggested in place of one that does not exist. */
const MAX_SUGGESTIONS = 5;

/** @internal A handoff has no role: it gives the whole conversation away, which a part of the work cannot do. */
export function roleOf({ delegate }: Tool): Role | undefined {
  if (!delegate) return "tool";
  return delegate.input === "conversation" ? undefined : "agent";
}

/** The sub-agents and tools to which one run's plan may give work. */
export class Roster {
  readonly #catalog: Catalog;
  readonly #scopes: readonly string[];
  readonly #usable: ReadonlySet<Tool>;

  constructor(catalog: Catalog, scopes: readonly string[]) {
    this.#catalog = catalog;
    this.#scopes = scopes;
    this.#usable = catalog.usableWith(scopes).tools;
  }

  /** A line for each, for a prompt. If there are over `limit`, it picks those always offered, then the best matches. */
  describe(role: Role, texts: readonly string[], limit: number): string {
    const all = [...this.#usable].filter((tool) => roleOf(tool) === role);
    if (all.length <= limit) return all.map(describeTool).join("\n") || "(none)";
    const relevant = this.#catalog.search ? this.#find(role, texts, limit) : all;
    const shown = [...new Set([...all.filter((tool) => tool.alwaysOffered), ...relevant])].slice(0, limit);
    return [...shown.map(describeTool), `(and ${all.length - shown.length} more)`].join("\n");
  }

  /** Why a task cannot have it. The suggestions let a planner reach what it was not shown. */
  faultIn(role: Role, name: string): string | undefined {
    const tool = this.#catalog.tools.get(name);
    const names = `names the ${role} "${name}"`;
    if (!tool || roleOf(tool) !== role) {
      const similar = this.#find(role, [name], MAX_SUGGESTIONS).map((other) => other.name);
      return `${names}, and there is no such ${role}${similar.length > 0 ? ` (similar: ${similar.join(", ")})` : ""}`;
    }
    if (this.#usable.has(tool)) return undefined;
    const missing = missingScopes(tool, this.#scopes);
    return missing.length > 0
      ? `${names}, for which this run lacks the scope ${missing.join(", ")}`
      : `${names}, which is unavailable for now`;
  }

  #find(role: Role, texts: readonly string[], limit: number): Tool[] {
    const isEligible = (tool: Tool): boolean => this.#usable.has(tool) && roleOf(tool) === role;
    return this.#catalog.search?.index.find(texts, limit, isEligible) ?? [];
  }
}
