import { Offer } from "../tools/offer.ts";
import { toText } from "../tools/result.ts";
import type { AgentStep, PipelineState } from "./state.ts";

/** Hiding a tool only saves the model a wasted call. Scopes and health are enforced when a call is made. */
export const selectTools: AgentStep = {
  name: "select_tools",
  derived: true,
  applies: ({ agent }) => agent.toolbox.all.size > 0,
  run(state) {
    const { agent, scopes, settings, toolServices } = state;
    const catalog = toolServices.catalogOf(agent.toolbox);
    const select = (): Partial<PipelineState> => {
      const { permits } = state;
      if (permits) return { tools: [...catalog.shelfFor(scopes).tools].filter(permits).map(({ spec }) => spec) };
      const offer = new Offer(catalog, { scopes, settings, query: () => queryOf(state) });
      return { offer, tools: offer.first };
    };
    return catalog.preparing ? catalog.preparing.then(select) : select();
  },
};

/** What the tools offered should be relevant to. */
function queryOf({ input, intent }: PipelineState): string[] {
  const { text } = toText(input);
  return intent === undefined ? [text] : [intent, text];
}
