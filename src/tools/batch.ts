import { type CallResult, type RunContext, together, WAITING, type Waiting } from "../../actors/index.ts";
import { callTool } from "./call.ts";
import type { Request } from "./clearance.ts";
import type { CallSetting } from "./context.ts";

/** Runs one turn's calls side by side, but for `sequential` ones, and gives their results in call order. */
export async function callTools(
  requests: readonly Request[],
  setting: CallSetting,
  context: RunContext,
): Promise<CallResult[] | Waiting> {
  // A handoff goes last, so that whoever takes over knows what the other calls did.
  for (const group of groupsOf(requests.toSorted((a, b) => Number(isHandoff(a)) - Number(isHandoff(b))))) {
    context.group = group;
    const done = await together(
      context,
      group.map((request) => () => callTool(request, setting, context)),
    );
    setting.middleware.afterCalls?.();
    if (done === WAITING) return WAITING;
  }
  return requests.map(({ id }) => context.run.calls.get(id)?.result as CallResult);
}

export function isHandoff({ tool }: Request): boolean {
  return tool?.delegate?.input === "conversation";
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
