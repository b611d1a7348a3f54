import { TroupeError } from "../../machines/error.ts";
import { validate } from "../base/validate.ts";
import { chosenModel } from "../models/choice.ts";
import { withFallback } from "../models/fallback.ts";
import type { Model } from "../models/model.ts";
import { type ModelChoice, modelSchema } from "../models/resolve.ts";
import { type AgentStep, infoOf, type PipelineState } from "./state.ts";

export const selectModel: AgentStep = {
  name: "select_model",
  derived: true,
  run(state, { run }) {
    const { agent } = state;
    const select = (choice: ModelChoice): { model: Model } => ({
      model: withFallback(chosenModel(choice), agent.fallback),
    });
    const choice = run.created.model ?? agent.model;
    if (typeof choice !== "function") return select(choice);
    const what = `What the model function of agent "${agent.name}" returned`;
    return Promise.resolve(choice(infoOf(state))).then((chosen) =>
      select(validate(modelSchema, chosen, "INVALID_DEFINITION", what)),
    );
  },
};

/** The run's model, for the steps that follow. Users may have removed `select_model`. */
export function modelOf({ agent, model }: PipelineState): Model {
  const found = model ?? agent.model;
  if (typeof found !== "function") return found;
  throw new TroupeError(
    "INVALID_DEFINITION",
    `The model of agent "${agent.name}" is a function, which only the select_model step calls. Keep that step.`,
  );
}

/** A feature's own model, with the agent's fallbacks, or else the run's. */
export function modelFor(own: Model | undefined, state: PipelineState): Model {
  return own ? withFallback(chosenModel(own), state.agent.fallback) : modelOf(state);
}
