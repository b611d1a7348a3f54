import { Allowance } from "../memory/short-term/allowance.ts";
import { Fit } from "../memory/short-term/fit.ts";
import type { Message, Model } from "../models/model.ts";
import { modelOf } from "./select-model.ts";
import type { AgentStep, PipelineState } from "./state.ts";

export const fitContext: AgentStep = {
  name: "fit_context",
  derived: true,
  run: (state) => ({ fit: fitFor(state, modelOf(state)) }),
};

export function fitFor(state: PipelineState, model: Model): Fit {
  const { agent, settings } = state;
  return new Fit(agent.name, new Allowance(agent.contextBudget, model.id, settings), () => earlierTurnsOf(state));
}

/** In a conversation that has been handed over, each message of the user's begins a turn, and the last is the current one. */
function earlierTurnsOf({ options: { conversation = [] } }: PipelineState): Message[][] {
  const starts = conversation.flatMap(({ role }, index) => (role === "user" ? [index] : []));
  return starts.slice(1).map((end, index) => conversation.slice(starts[index], end));
}
