import { TroupeError } from "../../machines/error.ts";
import { validate } from "../base/validate.ts";
import type { Message, Model } from "../models/model.ts";
import { chosenModel, type ModelChoice, modelSchema, withFallback } from "../models/providers/resolve.ts";
import { type Demand, type Mention, ToolOffer } from "../tools/catalog.ts";
import { toText } from "../tools/result.ts";
import { saidIn, turnsBefore } from "./conversation.ts";
import { type AgentStep, infoOf, type PipelineState } from "./state.ts";

export const selectModel: AgentStep = {
  name: "select_model",
  derived: true,
  run(state, { run }) {
    const { agent } = state;
    if (run.created.model === undefined && !agent.fallback && typeof agent.model !== "function")
      return { model: agent.model };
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

/** Tools are picked for at least this many earlier turns. */
const MIN_TURNS = 3;
/** A change of tools costs the provider's whole cache, so older turns stop counting this many at a time. */
const TURNS_STEP = 8;

/** Hiding a tool only saves the model a wasted call. Scopes and health are enforced when a call is made. */
export const selectTools: AgentStep = {
  name: "select_tools",
  derived: true,
  applies: ({ agent }) => agent.toolbox.all.size > 0,
  run(state) {
    const { agent, scopes, services, settings } = state;
    const catalog = services.tools.catalogOf(agent.toolbox);
    const select = (): Partial<PipelineState> => {
      const { permits } = state;
      if (permits) return { tools: [...catalog.usableWith(scopes).tools].filter(permits).map(({ spec }) => spec) };
      const mentions = catalog.search ? mentionsOf(state, recentMessages(state)) : noMentions;
      const offer = new ToolOffer(catalog, { scopes, settings, mentions });
      return { offer, tools: offer.first };
    };
    return catalog.preparing ? catalog.preparing.then(select) : select();
  },
};

function recentMessages(state: PipelineState): Message[] {
  const turns = turnsBefore(state);
  return turns.slice(Math.max(Math.floor((turns.length - MIN_TURNS) / TURNS_STEP), 0) * TURNS_STEP).flat();
}

/** It lasts as long as the run, so it takes only what it needs of the state. */
function mentionsOf({ input, intent }: PipelineState, earlier: readonly Message[]): Demand["mentions"] {
  return () => {
    const { text } = toText(input);
    return [...earlier.map(mentionIn), { by: "user", texts: intent === undefined ? [text] : [intent, text] }];
  };
}

function noMentions(): Mention[] {
  return [];
}

function mentionIn(message: Message): Mention {
  if (message.role === "tool") return { by: "call", name: message.name };
  return { by: message.role === "assistant" ? "assistant" : "user", texts: [saidIn(message)] };
}
