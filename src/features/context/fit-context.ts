import type { SessionLog } from "../../../actors/index.ts";
import type { Message, Model } from "../../models/model.ts";
import { modelOf } from "../../pipeline/select-model.ts";
import type { AgentStep, PipelineState } from "../../pipeline/state.ts";
import { Allowance, type Correction, forNextTurn } from "./allowance.ts";
import { Fit } from "./fit.ts";
import { summariseIfDue } from "./plan-summary.ts";

/** What each session's latest turn in this process learned of its model, so that the next need not learn it again. */
const corrections = new WeakMap<SessionLog, { readonly modelId: string; readonly correction: Correction }>();

export const fitContext: AgentStep = {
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

export function fitFor(state: PipelineState, { id }: Model): Fit {
  const { agent, settings, session, history, options } = state;
  const known = session && corrections.get(session);
  const correction = known?.modelId === id ? known.correction : undefined;
  const allowance = new Allowance(agent.contextBudget, id, settings, correction);
  // It lasts as long as the run, so it must not hold on to this copy of the state.
  return new Fit(agent.name, allowance, () => earlierTurnsOf(history, options));
}

/** In a conversation that has been handed over, each message of the user's begins a turn, and the last is the current one. */
function earlierTurnsOf(
  history: PipelineState["history"],
  { conversation, inputFollows }: PipelineState["options"],
): (readonly Message[])[] {
  if (!conversation) return history.map(({ messages }) => messages);
  const starts = conversation.flatMap(({ role }, index) => (role === "user" || index === 0 ? [index] : []));
  if (inputFollows) starts.push(conversation.length);
  return starts.slice(1).map((end, index) => conversation.slice(starts[index], end));
}
