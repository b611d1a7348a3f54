import type { AgentStep } from "./state.ts";

export const selectModel: AgentStep = {
  name: "select_model",
  derived: true,
  run: ({ agent }) => ({ model: agent.model }),
};
