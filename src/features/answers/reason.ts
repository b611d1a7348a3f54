import { z } from "zod";
import { type Additions, type RecordKey, type RunContext, recorded } from "../../../actors/index.ts";
import type { ErrorInfo } from "../../../machines/error.ts";
import { faultIn, recordedReply } from "../../models/ask.ts";
import type { Message, Model } from "../../models/model.ts";
import { replyKey } from "../../pipeline/conversation.ts";
import { OutputFormat } from "../../pipeline/output-format.ts";
import { modelFor } from "../../pipeline/select.ts";
import { askerOf } from "../../pipeline/state.ts";
import { layer } from "../context/layers.ts";
import { consult, forReviewer, orWarn } from "./consult.ts";
import type { AnswerState, ReasonOptions, WithDefaults } from "./options.ts";
import { type Reasoning, report } from "./report.ts";

const REASONING_KEY: RecordKey<Reasoning> = "reasoning";

const RULES =
  "You think a request through for an agent, which will then work on it. Say what is asked, what is known, what must " +
  "be found out or done and in what order, and what could go wrong. Invent no facts. You cannot call tools.";

const format = new OutputFormat(z.object({ steps: z.array(z.string().min(1)).min(1) }), "Reasoning");

type Thought = { readonly steps: readonly string[]; readonly error?: undefined } | { readonly error: ErrorInfo };

export async function addReasoning(state: AnswerState, context: RunContext): Promise<Additions<AnswerState>> {
  const { records } = context.run;
  // The conversation must be the same when it is built again.
  if (!records.has(REASONING_KEY) && records.has(replyKey(1))) return { note: "begun without reasoning" };
  const { steps, error } = records.get(REASONING_KEY) ?? (await think(state, context));
  if (error) return { note: `no reasoning: ${error.code}` };
  // The request stays the user's last message.
  const request = state.messages.findLastIndex(({ role }) => role === "user");
  return {
    messages: state.messages.toSpliced(request, 0, layer("reasoning", steps, true)),
    note: `steps: ${steps.length}`,
  };
}

async function think(state: AnswerState, context: RunContext): Promise<Reasoning> {
  const options = state.agent.answers?.reason as WithDefaults<ReasonOptions>;
  const { model, mode, maxChars } = options;
  const tools = state.tools.map(({ name, description }) => ({ name, description }));
  const rules = `${RULES}\n\nThe agent's tools: ${JSON.stringify(tools)}`;
  const last: Message = { role: "user", content: `Think the request through, in at most ${maxChars} characters.` };
  const thought = await orWarn(context, "Reasoning", async (): Promise<Thought> => {
    if (mode === "thinking")
      return thinkingOf(modelFor(model, state), [...(await forReviewer(rules, state)), last], state, context);
    const asked = await consult(state, context, { key: "reason:steps", model, rules, last, format });
    return asked.error ? asked : asked.value;
  });
  const reasoning = thought.error ? { steps: [], error: thought.error } : { steps: truncated(maxChars, thought.steps) };
  report({ reasoning }, state, context);
  context.add(recorded(REASONING_KEY, reasoning));
  return reasoning;
}

/** Some providers keep a model's thinking to themselves, so its conclusion counts too. */
async function thinkingOf(
  model: Model,
  messages: readonly Message[],
  state: AnswerState,
  context: RunContext,
): Promise<Thought> {
  const key = "reason:thinking";
  const ask = askerOf(state, model);
  const reply = recordedReply(context, key) ?? (await ask(context, key, model, { messages, tools: [] }));
  const error = faultIn({ ...reply, toolCalls: [] });
  if (error) return { error };
  const steps = [reply.reasoning ?? "", reply.text].filter((text) => text.trim());
  if (steps.length > 0) return { steps };
  return { error: { code: "MODEL_BAD_RESPONSE", message: `Model "${model.id}" gave no thinking. Use another.` } };
}

function truncated(maxChars: number, steps: readonly string[]): string[] {
  let room = maxChars;
  return steps.flatMap((step) => {
    const kept = step.slice(0, room).toWellFormed();
    room -= kept.length;
    return kept || [];
  });
}
