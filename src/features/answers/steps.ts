import type { AgentStep, PipelineState } from "../../pipeline/state.ts";

/** What a tool or a step gave as the answer is a fact, which no model may rewrite. */
function isModelsAnswer({ answerKey, output }: PipelineState): boolean {
  return answerKey !== undefined && typeof output === "string";
}

export const reason: AgentStep = {
  name: "reason",
  // It adds to the prompt, which is never stored.
  derived: true,
  applies: ({ agent }) => agent.answers?.reason !== undefined,
  run: async (state, context) => (await import("./reason.ts")).addReasoning(state, context),
};

export const reflect: AgentStep = {
  name: "reflect",
  applies: (state) => state.agent.answers?.reflect !== undefined && isModelsAnswer(state),
  run: async (state, context) => (await import("./reflect.ts")).reflectOn(state, context),
};

export const verify: AgentStep = {
  name: "verify",
  applies: (state) => state.agent.answers?.verify !== undefined && isModelsAnswer(state),
  run: async (state, context) => (await import("./verify.ts")).verifyAnswer(state, context),
};
