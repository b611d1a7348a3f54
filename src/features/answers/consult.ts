import type { RunContext } from "../../../actors/index.ts";
import { type ErrorInfo, isBudgetError, toErrorInfo, toTroupeError } from "../../../machines/error.ts";
import type { Message, Model } from "../../models/model.ts";
import { askForValue, MAX_REPAIRS, type Valued, type ValueRequest } from "../../pipeline/ask-for-value.ts";
import { leadUpTo } from "../../pipeline/revise.ts";
import { modelFor } from "../../pipeline/select.ts";
import { askerOf } from "../../pipeline/state.ts";
import { asData, layerOf } from "../context/layers.ts";
import type { AnswerState } from "./options.ts";

interface Consultation<Value> extends Pick<ValueRequest<Value>, "key" | "format" | "faultOf"> {
  readonly model: Model | undefined;
  readonly rules: string;
  /** Follows the conversation. */
  readonly last: Message;
}

/** Asks a model for its view of the run's conversation, as a reviewer. */
export async function consult<Value>(
  state: AnswerState,
  context: RunContext,
  { rules, last, ...request }: Consultation<Value>,
): Promise<Valued<Value>> {
  const model = modelFor(request.model, state);
  const system = request.format.promptFor(model, rules);
  return askForValue(context, {
    ...request,
    model,
    messages: [...(await forReviewer(system, state)), last],
    maxRepairs: MAX_REPAIRS,
    isOptional: true,
    ask: askerOf(state, model),
    giveUp: (fault) => ({
      code: "MODEL_BAD_RESPONSE",
      message: `After ${MAX_REPAIRS} repairs, the reply of model "${model.id}" cannot be used: ${fault}. Use another model.`,
    }),
  });
}

/** The conversation with `rules` as its system message. The agent's instructions become data, to read and not follow. */
export async function forReviewer(rules: string, state: AnswerState): Promise<Message[]> {
  const shown = (await leadUpTo(state))
    .filter((message) => layerOf(message) !== "reasoning")
    .map((message) => (message.role === "system" ? asData("The agent's instructions", message.content) : message));
  return [{ role: "system", content: rules }, ...shown];
}

/** If `work` fails, the run warns and goes on without it. Only a spent budget still ends the run. */
export async function orWarn<Result extends { readonly error?: ErrorInfo | undefined }>(
  context: RunContext,
  what: string,
  work: () => Promise<Result>,
): Promise<Result | { readonly error: ErrorInfo }> {
  const result = await work().catch((cause) => {
    context.throwIfStopped();
    const error = toTroupeError(cause, "STEP_FAILED", `${what} failed`);
    if (isBudgetError(error)) throw error;
    return { error: toErrorInfo(error) };
  });
  if (result.error) {
    const { code } = result.error;
    // The error's own message may quote a draft, which no guard has passed.
    const message = `${what} failed (${code}), and the run went on without it.`;
    context.log.warn({ runId: context.run.id, code }, message);
    context.emit({ type: "run.warned", code, message });
  }
  return result;
}
