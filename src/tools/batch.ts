import { together } from "../../actors/branches.ts";
import type { CallResult } from "../../actors/entries.ts";
import type { RunContext } from "../../actors/run-context.ts";
import { WAITING, type Waiting } from "../../actors/waiting.ts";
import { callTool } from "./call.ts";
import type { Request } from "./clearance.ts";
import type { CallSetting } from "./context.ts";

/** Runs one turn's calls side by side, but for `sequential` ones, and gives their results in call order. */
export async function callTools(
  requests: readonly Request[],
  setting: CallSetting,
  context: RunContext,
): Promise<CallResult[] | Waiting> {
  const results: CallResult[] = [];
  for (const group of groupsOf(requests)) {
    const done = await together(
      context,
      group.map((request) => () => callTool(request, setting, context)),
    );
    if (done === WAITING) return WAITING;
    for (const result of done) results.push(result);
  }
  return results;
}

function groupsOf(requests: readonly Request[]): Request[][] {
  const groups: Request[][] = [];
  for (const request of requests) {
    const last = groups.at(-1);
    if (last && !request.tool?.sequential && !last[0]?.tool?.sequential) last.push(request);
    else groups.push([request]);
  }
  return groups;
}
