import type { ToolSpec } from "../models/model.ts";
import { missingScopes } from "../tools/call.ts";
import type { AgentDefinition, AgentStep } from "./state.ts";

/** Runs that are offered everything share one array, so that models convert it once. */
const wholeOffers = new WeakMap<AgentDefinition, readonly ToolSpec[]>();

/** Hiding a tool only saves the model a wasted call. Scopes are enforced when a call is made. */
export const selectTools: AgentStep = {
  name: "select_tools",
  derived: true,
  applies: ({ agent }) => agent.tools.size > 0,
  run({ agent, scopes }) {
    const offer: ToolSpec[] = [];
    for (const tool of agent.tools.values()) if (missingScopes(tool, scopes).length === 0) offer.push(tool.spec);
    if (offer.length < agent.tools.size) return { tools: offer };
    if (!wholeOffers.has(agent)) wholeOffers.set(agent, offer);
    return { tools: wholeOffers.get(agent) };
  },
};
