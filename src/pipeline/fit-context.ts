import { TroupeError } from "../../machines/error.ts";
import { TokenMeter } from "../models/tokens.ts";
import type { AgentStep } from "./state.ts";

export const fitContext: AgentStep = {
  name: "fit_context",
  derived: true,
  applies: ({ agent }) => agent.contextBudget !== undefined,
  run({ agent, tools }) {
    const budget = agent.contextBudget ?? Number.POSITIVE_INFINITY;
    let measured = tools;
    let meter = new TokenMeter(tools);
    return {
      fit(messages, offered) {
        if (offered !== measured) meter = new TokenMeter(offered);
        measured = offered;
        const tokens = meter.tokensIfOver(messages, budget);
        if (tokens === undefined) return messages;
        throw new TroupeError(
          "CONTEXT_BUDGET_EXCEEDED",
          `The request has about ${tokens} tokens, over the contextBudget of ${budget} of agent "${agent.name}". ` +
            "Raise the budget, or lower the tools' maxResultChars.",
        );
      },
    };
  },
};
