import type { SessionLog } from "../../../actors/index.ts";
import { askModel } from "../../models/ask.ts";
import type { Message, Model } from "../../models/model.ts";
import { modelOf } from "../../pipeline/select-model.ts";
import type { AgentStep, Middleware } from "../../pipeline/state.ts";
import { save } from "../sessions/steps.ts";
import { Allowance, type Correction, forNextTurn } from "./allowance.ts";
import { promptOf } from "./build-prompt.ts";
import { Fit } from "./fit.ts";
import type { ContextState } from "./layers.ts";
import { summariseIfDue } from "./plan-summary.ts";
import { summariserOf } from "./summariser.ts";

/** What each session's latest turn in this process learned of its model, so that the next need not learn it again. */
const corrections = new WeakMap<SessionLog, { readonly modelId: string; readonly correction: Correction }>();

export type FittedState = ContextState & { readonly fit: Fit | undefined };

export const fitContext: AgentStep<FittedState> = {
  name: "fit_context",
  derived: true,
  run(state, context) {
    const { session, agent } = state;
    const model = modelOf(state);
    const fit = fitFor(state, model);
    if (session) {
      // Once the turn is over, so that a summary takes none of the model's limits from it.
      context.onStop(() => {
        corrections.set(session, { modelId: model.id, correction: forNextTurn(fit.allowance.correction) });
        if (agent.maxHistoryTurns === undefined) summariseIfDue(state, model, fit.allowance, context);
      });
    }
    return { fit };
  },
};

function fitFor(state: ContextState, { id }: Model): Fit {
  const { agent, settings, session, history, options } = state;
  const known = session && corrections.get(session);
  const correction = known?.modelId === id ? known.correction : undefined;
  const allowance = new Allowance(agent.contextBudget, id, settings, correction);
  // It lasts as long as the run, so it must not hold on to this copy of the state.
  return new Fit(agent.name, allowance, () => earlierTurnsOf(history, options));
}

/** In a conversation that has been handed over, each message of the user's begins a turn, and the last is the current one. */
function earlierTurnsOf(
  history: ContextState["history"],
  { conversation, inputFollows }: ContextState["options"],
): (readonly Message[])[] {
  if (!conversation) return history.map(({ messages }) => messages);
  const starts = conversation.flatMap(({ role }, index) => (role === "user" || index === 0 ? [index] : []));
  if (inputFollows) starts.push(conversation.length);
  return starts.slice(1).map((end, index) => conversation.slice(starts[index], end));
}

/** Every run starts with this. One that has built no prompt, as on a cache hit, has not come to `fit_context`. */
export const contextMiddleware: Middleware = {
  prompt: async (state: FittedState) => (await promptOf(state)).messages,
  asker(state: FittedState, model) {
    // An agent whose `fit_context` step has been removed sends its requests as they are.
    const fit = model && (state.fit || state.messages.length === 0) ? fitFor(state, model) : state.fit;
    return fit ? fit.ask.bind(fit) : askModel;
  },
};

/** In `save`, after the last model call, a summary's usage cannot take the turn over its budget. */
export const saveWithSummary: typeof save = {
  ...save,
  async run(state, context) {
    await summariserOf(context.host).report(state.session as SessionLog, context);
    return save.run(state, context);
  },
};
