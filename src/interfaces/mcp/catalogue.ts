import { isDeepStrictEqual } from "node:util";
import { TroupeError } from "../../../machines/error.ts";
import { describeIssues } from "../../base/validate.ts";
import type { Tool } from "../../tools/tool.ts";
import type { McpConfig } from "./options.ts";
import { type ListedTool, listedToolSchema } from "./translate.ts";

/** Decides which of a server's tools are offered, each time it lists them. */
export class Catalogue {
  tools: readonly Tool[] = [];
  readonly #config: McpConfig;
  readonly #translate: (listed: ListedTool) => Tool;
  #listed: ReadonlyMap<string, ListedTool> | undefined;
  /** The list that the user's options were checked against. */
  #first: ReadonlyMap<string, ListedTool> | undefined;

  constructor(config: McpConfig, translate: (listed: ListedTool) => Tool) {
    this.#config = config;
    this.#translate = translate;
  }

  /** The first list throws INVALID_DEFINITION if the options name a tool that it lacks. */
  update(entries: readonly unknown[]): void {
    const listed = this.#read(entries);
    if (isDeepStrictEqual(listed, this.#listed)) return;
    const { what, include, exclude, tools, warn } = this.#config;
    const missing = (names: readonly string[]): string[] => names.filter((name) => !listed.has(name));
    const missingRestricted = missing([...exclude, ...Object.keys(tools)]);
    const unmatched = [...missing(include ?? []), ...missingRestricted];
    if (!this.#first && unmatched.length > 0) {
      const advice = `In \`include\`, \`exclude\` and \`tools\`, use the server's own names: ${quote([...listed.keys()].sort())}`;
      throw new TroupeError("INVALID_DEFINITION", `${what} has no tool ${quote(unmatched)}. ${advice}.`);
    }
    const first = this.#first ?? listed;
    this.#first = first;
    this.#listed = listed;

    const wanted = [...listed.values()].filter((tool) => this.#wants(tool));
    // If a tool that the options exclude or restrict has gone, a new tool may be that one under another name.
    const maybeRenamed = wanted
      .map(({ name }) => name)
      .filter((name) => missingRestricted.length > 0 && !first.has(name) && !include && !Object.hasOwn(tools, name));
    this.tools = wanted
      .filter(({ name }) => !maybeRenamed.includes(name))
      .sort((a, b) => (a.name < b.name ? -1 : 1))
      .map(this.#translate);
    if (maybeRenamed.length > 0) {
      const change = `no longer has ${quote(missingRestricted)}, which your options name`;
      warn(`${what} ${change}, so its new ${quote(maybeRenamed)} is not offered. Bring the options up to date.`);
    }
  }

  #wants({ name, execution }: ListedTool): boolean {
    const { what, include, exclude, warn } = this.#config;
    if (exclude.includes(name) || (include && !include.includes(name))) return false;
    if (execution?.taskSupport !== "required") return true;
    if (include) warn(`${what} runs ${quote([name])} only as an MCP task, so it is not offered.`);
    return false;
  }

  #read(entries: readonly unknown[]): Map<string, ListedTool> {
    const { what, warn } = this.#config;
    const listed = new Map<string, ListedTool>();
    for (const entry of entries) {
      const { data, error } = listedToolSchema.safeParse(entry);
      if (data) listed.set(data.name, data);
      else {
        const name = quote([(entry as Partial<ListedTool> | null)?.name]);
        warn(`${what} lists a malformed tool ${name}, which is not offered: ${describeIssues(error.issues)}.`);
      }
    }
    return listed;
  }
}

function quote(names: readonly unknown[]): string {
  return names.map((name) => JSON.stringify(name)).join(", ");
}
