import type { ToolSpec } from "../models/model.ts";
import { missingScopes } from "../tools/clearance.ts";
import type { AgentStep } from "./state.ts";

/** Runs that are offered everything share one array, so that models convert it once. */
const wholeOffers = new WeakMap<object, readonly ToolSpec[]>();

/** Hiding a tool only saves the model a wasted call. Scopes are enforced when a call is made. */
export const selectTools: AgentStep = {
  name: "select_tools",
  derived: true,
  applies: ({ agent }) => agent.toolbox.all.size > 0,
  run({ agent, scopes }) {
    const offer: ToolSpec[] = [];
    for (const tool of agent.toolbox.all.values()) if (missingScopes(tool, scopes).length === 0) offer.push(tool.spec);
    if (offer.length < agent.toolbox.all.size) return { tools: offer };
    if (!wholeOffers.has(agent.toolbox.all)) wholeOffers.set(agent.toolbox.all, offer);
    return { tools: wholeOffers.get(agent.toolbox.all) };
  },
};
