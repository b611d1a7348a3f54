import { TroupeError } from "../../machines/error.ts";
import { TokenMeter } from "../models/tokens.ts";
import type { AgentStep, PipelineState } from "./state.ts";

export const fitContext: AgentStep = {
  name: "fit_context",
  derived: true,
  applies: ({ agent }) => agent.contextBudget !== undefined,
  run: (state) => ({ fit: fitFor(state) }),
};

export function fitFor({ agent, tools }: PipelineState): PipelineState["fit"] {
  const budget = agent.contextBudget;
  if (budget === undefined) return undefined;
  let measured = tools;
  let meter = new TokenMeter(tools);
  return (messages, offered) => {
    if (offered !== measured) meter = new TokenMeter(offered);
    measured = offered;
    const tokens = meter.tokensIfOver(messages, budget);
    if (tokens === undefined) return messages;
    throw new TroupeError(
      "CONTEXT_BUDGET_EXCEEDED",
      `The request has about ${tokens} tokens, over the contextBudget of ${budget} of agent "${agent.name}". ` +
        "Raise the budget, or lower the tools' maxResultChars.",
    );
  };
}
