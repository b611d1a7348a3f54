import { z } from "zod";
import type { RunState } from "../../actors/index.ts";
import { type Tool, tool } from "./tool.ts";

/** How much of a description a search shows. The model gets all of it with the tool. */
const SUMMARY_CHARS = 160;
const FOUND_LINE = /^- ([\w-]+)/gm;

export type ToolSearch = (query: string) => readonly Tool[];

/** The agent's own tools keep their names. */
export function searchToolName(tools: ReadonlyMap<string, Tool>): string {
  let name = "search_tools";
  while (tools.has(name)) name += "_";
  return name;
}

/** The tool through which a model gets those it was not offered. `searching` gives it something to search. */
export function searchTool(name: string): Tool {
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

export function searching(template: Tool, search: ToolSearch): Tool {
  return { ...template, execute: (args) => describeFound(search((args as { query: string }).query)) };
}

function describeFound(tools: readonly Tool[]): string {
  if (tools.length === 0) return "No tool matches. Try other keywords.";
  const lines = tools.map(summaryOf);
  return `These tools can now be called:\n${lines.join("\n")}`;
}

export function summaryOf({ spec }: Tool): string {
  return `- ${spec.name}: ${spec.description.slice(0, SUMMARY_CHARS).replace(/\s+/g, " ").toWellFormed()}`;
}

/** The names that a run's searches have given the model. They are read from its journal, so nothing can lose them. */
export function namesFound({ calls }: RunState, searchName: string): string[] {
  const names: string[] = [];
  for (const { tool, result } of calls.values()) {
    if (tool !== searchName || !result || result.isError) continue;
    for (const [, name] of result.content.matchAll(FOUND_LINE)) names.push(name as string);
  }
  return names;
}
