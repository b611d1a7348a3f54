import { createHash } from "node:crypto";
import type { Log } from "../../actors/index.ts";
import { TroupeError } from "../../machines/error.ts";
import { name as nameSchema } from "../base/shapes.ts";
import { type AiSdkTools, fromAiSdk, isAiSdkTools } from "./ai-sdk.ts";
import type { Tool } from "./tool.ts";

/** Tools that come from somewhere else and may change, such as those of an MCP server. */
export interface ToolSource {
  readonly kind: "tool-source";
  /** How its tools' names start. No other source of the same agent can have such a name, now or later. */
  readonly prefix?: string;
  /** The tools as they are now. The same array, until they change. */
  readonly tools: readonly Tool[];
  /** A runtime holds its agents' sources until it closes. With no holder left, a source lets go of its connection. */
  hold(): () => Promise<void>;
}

/** Decides which of an agent's tools it may have. */
export interface ToolScreen {
  /** Throws INVALID_DEFINITION for a tool that the agent can never have. */
  checkDefined(tool: Tool): void;
  /** Reads the tools that are new, and gives whether each now has a verdict. */
  read(tools: Iterable<Tool>, signal: AbortSignal, log: Log): Promise<boolean>;
  admits(tool: Tool): boolean;
  /** Throws INVALID_DEFINITION if one of these, which are listed in code, has been turned away. */
  checkListed(tools: Iterable<Tool>): void;
}

/** A name for a built-in tool that leaves the listed tools theirs. */
export function freeName(name: string, listed: readonly (Tool | ToolSource | AiSdkTools)[]): string {
  const isTaken = listed.some((item) =>
    isAiSdkTools(item) ? name in item : (item.kind === "tool" ? [item] : item.tools).some((tool) => tool.name === name),
  );
  return isTaken ? freeName(`${name}_`, listed) : name;
}

/** An agent's tools by name, kept level with its sources. */
export class Toolbox {
  readonly sources: readonly ToolSource[];
  readonly #own = new Map<string, Tool>();
  #listed: (readonly Tool[])[] = [];
  #all: ReadonlyMap<string, Tool> = this.#own;

  readonly #screen: ToolScreen | undefined;
  /** The tools that the screen admits, as of one `#all`. */
  #admitted: { readonly of: object; readonly tools: ReadonlyMap<string, Tool> } | undefined;
  #screened: object | undefined;

  constructor(listed: readonly (Tool | ToolSource | AiSdkTools)[], what: string, screen?: ToolScreen) {
    const items = listed.flatMap((item) => (isAiSdkTools(item) ? fromAiSdk(item) : item));
    this.#screen = screen;
    this.sources = items.filter((item) => item.kind === "tool-source");
    const prefixes = this.sources.flatMap(({ prefix }) => prefix ?? []);
    const shared = prefixes.find((prefix, index) => prefixes.indexOf(prefix) < index);
    if (shared !== undefined) {
      const message = `${what} has two sources whose tools start with "${shared}". Give each its own name.`;
      throw new TroupeError("INVALID_DEFINITION", message);
    }
    const names = new Set<string>();
    for (const tool of items.flatMap((item) => (item.kind === "tool" ? item : this.#toolsOf(item)))) {
      if (names.has(tool.name))
        throw new TroupeError("INVALID_DEFINITION", `${what} has two tools named "${tool.name}".`);
      names.add(tool.name);
      screen?.checkDefined(tool);
    }
    for (const item of items) if (item.kind === "tool") this.#own.set(item.name, item);
  }

  /** The same map until a source changes, so what is worked out from it can be kept. */
  get all(): ReadonlyMap<string, Tool> {
    const listed = this.#current();
    const screen = this.#screen;
    if (!screen) return listed;
    if (this.#admitted?.of !== listed)
      this.#admitted = { of: listed, tools: new Map([...listed].filter(([, tool]) => screen.admits(tool))) };
    return this.#admitted.tools;
  }

  /** Has the screen read the definitions that are new. Until it has, those tools are not among `all`. */
  async screen(signal: AbortSignal, log: Log): Promise<void> {
    const listed = this.#current();
    if (!this.#screen || this.#screened === listed) return;
    const isComplete = await this.#screen.read(listed.values(), signal, log);
    this.#admitted = undefined;
    this.#screen.checkListed(this.#own.values());
    if (isComplete) this.#screened = listed;
  }

  #current(): ReadonlyMap<string, Tool> {
    if (this.sources.length === 0 || this.sources.every((source, index) => source.tools === this.#listed[index]))
      return this.#all;
    this.#listed = this.sources.map((source) => source.tools);
    const all = new Map(this.#own);
    // A server cannot take over a name by adding a tool later.
    for (const tool of this.sources.flatMap((source) => this.#toolsOf(source)))
      if (!all.has(tool.name)) all.set(tool.name, tool);
    this.#all = all;
    return all;
  }

  /** With sources "git" and "git_hub", "git_hub_push" is the second's, whether or not it has such a tool today. */
  #toolsOf({ tools, prefix = "" }: ToolSource): readonly Tool[] {
    const longer = this.sources.flatMap((other) =>
      other.prefix && other.prefix.length > prefix.length ? other.prefix : [],
    );
    return tools.map((tool) => {
      if (!longer.some((other) => tool.name.startsWith(other))) return tool;
      const name = hashedName(tool.name, prefix);
      return { ...tool, name, spec: { ...tool.spec, name } };
    });
  }
}

const MAX_NAME_CHARS = 64;
const HASH_CHARS = 12;
const LOOKS_HASHED = new RegExp(`_[0-9a-f]{${HASH_CHARS}}$`);

/**
 * A legal name for a source's tool. It depends on nothing but its arguments: were it to depend on the other tools
 * listed, a change among them could send an approved call to a different tool.
 */
export function prefixedName(prefix: string, name: string): string {
  const plain = prefix + name;
  return nameSchema.safeParse(plain).success && !LOOKS_HASHED.test(plain) ? plain : hashedName(plain, prefix);
}

/** `name` made legal, with an ending that sets it apart from every other name, and from the same one of another owner. */
function hashedName(name: string, owner: string): string {
  const hash = createHash("sha256")
    .update(JSON.stringify([owner, name]))
    .digest("hex");
  return `${name.replace(/[^\w-]/g, "_").slice(0, MAX_NAME_CHARS - HASH_CHARS - 1)}_${hash.slice(0, HASH_CHARS)}`;
}
