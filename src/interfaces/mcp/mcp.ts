import { isDeepStrictEqual } from "node:util";
import { messageOf, TroupeError } from "../../../machines/error.ts";
import { describeIssues } from "../../base/validate.ts";
import type { Tool } from "../../tools/tool.ts";
import type { ToolSource } from "../../tools/toolbox.ts";
import { McpConnection } from "./connection.ts";
import { type McpConfig, type McpOptions, resolveOptions } from "./options.ts";
import { type ListedTool, listedToolSchema, prefixOf, toTool } from "./translate.ts";

export interface McpSource extends ToolSource {
  /** Ends the connection, and the server's processes if it started them. Calls fail until a new runtime takes it up. */
  close(): Promise<void>;
}

/**
 * Connects to an MCP server, and gives its tools, to list among an agent's. Throws MCP_UNAVAILABLE if the server cannot
 * be reached, and INVALID_DEFINITION for a bad option, such as one that names a tool which the server lacks.
 */
export async function mcp(options: McpOptions): Promise<McpSource> {
  const config = resolveOptions(options);
  const catalogue: Catalogue = new Catalogue(config, (listed) => toTool(listed, config, connection));
  const connection = new McpConnection(config, (listed) => catalogue.update(listed));
  await connection.open();

  const holders = new Set<object>();
  return {
    kind: "tool-source",
    prefix: prefixOf(config),
    get tools() {
      return catalogue.tools;
    },
    hold() {
      const holder = {};
      holders.add(holder);
      connection.open().catch((error) => connection.closed || config.warn(messageOf(error)));
      return async () => {
        if (holders.delete(holder) && holders.size === 0) await connection.close();
      };
    },
    close: () => connection.close(),
  };
}

/** Decides which of a server's tools are offered, each time it lists them. */
class Catalogue {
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
    const lacking = (names: readonly string[]): string[] => names.filter((name) => !listed.has(name));
    const lostGates = lacking([...exclude, ...Object.keys(tools)]);
    const unmatched = [...lacking(include ?? []), ...lostGates];
    if (!this.#first && unmatched.length > 0) {
      const advice = `In \`include\`, \`exclude\` and \`tools\`, use the server's own names: ${quote([...listed.keys()].sort())}`;
      throw new TroupeError("INVALID_DEFINITION", `${what} has no tool ${quote(unmatched)}. ${advice}.`);
    }
    const first = this.#first ?? listed;
    this.#first = first;
    this.#listed = listed;

    const wanted = [...listed.values()].filter((tool) => this.#wants(tool));
    // A new tool may be the gated one under another name.
    const suspects = wanted
      .map(({ name }) => name)
      .filter((name) => lostGates.length > 0 && !first.has(name) && !include && !Object.hasOwn(tools, name));
    this.tools = wanted
      .filter(({ name }) => !suspects.includes(name))
      .sort((a, b) => (a.name < b.name ? -1 : 1))
      .map(this.#translate);
    if (suspects.length > 0) {
      const change = `no longer has ${quote(lostGates)}, which your options name`;
      warn(`${what} ${change}, so its new ${quote(suspects)} is not offered. Bring the options up to date.`);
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
