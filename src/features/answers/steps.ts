import type { AgentStep } from "../../pipeline/state.ts";
import type { AnswerState } from "./options.ts";

/** What a tool or a step gave as the answer is a fact, which no model may rewrite. */
function isModelsAnswer({ answerKey, output }: AnswerState): boolean {
  return answerKey !== undefined && typeof output === "string";
}

export const reason: AgentStep<AnswerState> = {
  name: "reason",
  // It adds to the prompt, which is never stored.
  derived: true,
  applies: ({ agent }) => agent.answers?.reason !== undefined,
  run: async (state, context) => (await import("./reason.ts")).addReasoning(state, context),
};

export const reflect: AgentStep<AnswerState> = {
  name: "reflect",
  applies: (state) => state.agent.answers?.reflect !== undefined && isModelsAnswer(state),
  run: async (state, context) => (await import("./reflect.ts")).reflectOn(state, context),
};

export const verify: AgentStep<AnswerState> = {
  name: "verify",
  applies: (state) => state.agent.answers?.verify !== undefined && isModelsAnswer(state),
  run: async (state, context) => (await import("./verify.ts")).verifyAnswer(state, context),
};
