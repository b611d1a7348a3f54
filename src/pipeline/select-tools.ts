import { type Demand, Offer } from "../tools/offer.ts";
import { toText } from "../tools/result.ts";
import type { AgentStep, PipelineState } from "./state.ts";

/** Hiding a tool only saves the model a wasted call. Scopes and health are enforced when a call is made. */
export const selectTools: AgentStep = {
  name: "select_tools",
  derived: true,
  applies: ({ agent }) => agent.toolbox.all.size > 0,
  run(state) {
    const { agent, scopes, toolServices } = state;
    const catalog = toolServices.catalogOf(agent.toolbox);
    const select = (): Partial<PipelineState> => {
      const { permits } = state;
      if (permits) return { tools: [...catalog.shelfFor(scopes).tools].filter(permits).map(({ spec }) => spec) };
      const offer = new Offer(catalog, demandOf(state));
      return { offer, tools: offer.first };
    };
    return catalog.preparing ? catalog.preparing.then(select) : select();
  },
};

/** It lasts as long as the run, so it takes only what it needs of the state. */
function demandOf({ scopes, settings, input, intent }: PipelineState): Demand {
  const query = (): string[] => {
    const { text } = toText(input);
    return intent === undefined ? [text] : [intent, text];
  };
  return { scopes, settings, query };
}
