import { type CallResult, resultOf } from "../../actors/entries.ts";
import type { Additions } from "../../actors/step.ts";
import { WAITING } from "../../actors/waiting.ts";
import { messageOf, TroupeError } from "../../machines/error.ts";
import { codec } from "../codec.ts";
import { askModel, type Reply, recordedReply } from "../models/ask.ts";
import type { Message, ToolCall, ToolSpec } from "../models/model.ts";
import { callTools } from "../tools/batch.ts";
import type { Request } from "../tools/call.ts";
import type { AgentStep, PipelineState } from "./state.ts";

/** How many replies in a row may be cut off in the middle of their calls before the run gives up. */
const MAX_CUT_OFFS = 3;

const NO_TOOLS: readonly ToolSpec[] = [];

/**
 * The model and its tools, turn by turn. Replies and results that the journal holds are reused, so after a pause or a
 * crash the loop builds the same conversation again and goes on from where it ends.
 */
export const execute: AgentStep = {
  name: "execute",
  derived: true,
  async run(state, context) {
    const { agent, settings, fit } = state;
    const model = state.model ?? agent.model;
    const messages = [...state.messages];
    let callsLeft = agent.maxToolCalls ?? settings.maxToolCalls;
    let cutOffs = 0;

    for (let turn = 1; ; turn++) {
      const key = `reply:${turn}`;
      const reply =
        recordedReply(context, key) ??
        (await askModel(context, key, model, {
          messages: fit ? fit(messages).slice() : messages.slice(),
          tools: callsLeft > 0 ? state.tools : NO_TOOLS,
          stream: context.hasReaders,
        }));

      cutOffs = reply.finishReason === "length" ? cutOffs + 1 : 0;
      const refused = reply.refusal || reply.finishReason === "content_filter";
      // Calls that were begun under a higher limit are still seen through.
      const overLimit = callsLeft <= 0 && !context.run.calls.has(`${turn}.1`);
      if (reply.toolCalls.length === 0 || refused || overLimit || cutOffs > MAX_CUT_OFFS) {
        context.onActivity?.("finishing");
        return toAnswer(reply, messages);
      }

      context.onActivity?.("acting");
      const requests = reply.toolCalls.map((call, index) => {
        const id = `${turn}.${index + 1}`;
        const allowed = index < callsLeft || context.run.calls.has(id);
        return toRequest(id, call, state, cutOffs > 0 ? CUT_OFF : allowed ? undefined : OVER_LIMIT);
      });
      const results = await callTools(requests, settings, context);
      if (results === WAITING) return WAITING;
      callsLeft -= requests.length;
      addTurn(messages, reply, requests, results);

      const last = results.find((result) => result.stops);
      if (last) return { messages, output: resultOf(last, codec) };
    }
  },
};

const CUT_OFF =
  "Your reply was cut off at its length limit, so this call has not been run. Call again, with less text.";
const OVER_LIMIT =
  "The limit on tool calls has been reached, so this call has not been run. Answer with what you have.";

function toRequest(id: string, call: ToolCall, { agent }: PipelineState, refusal: string | undefined): Request {
  const { name } = call;
  const tool = agent.tools.get(name);
  const json = call.arguments.trim() === "" ? "{}" : call.arguments;
  try {
    return { id, name, tool, json, args: JSON.parse(json), refusal };
  } catch (error) {
    // Arguments are never repaired. Providers refuse broken JSON in a history, so it holds an empty object instead.
    return {
      id,
      name,
      tool,
      json: "{}",
      args: {},
      refusal: refusal ?? `The arguments are not valid JSON: ${messageOf(error)}`,
    };
  }
}

/** A reply and its results join the conversation together, so every call in it has exactly one result. */
function addTurn(
  messages: Message[],
  reply: Reply,
  requests: readonly Request[],
  results: readonly CallResult[],
): void {
  const toolCalls = reply.toolCalls.map(({ id, name }, index) => ({
    id,
    name,
    arguments: requests[index]?.json ?? "{}",
  }));
  messages.push(toMessage(reply, toolCalls));
  for (const [index, { id, name }] of toolCalls.entries()) {
    const { content, isError } = results[index] as CallResult;
    messages.push(
      isError
        ? { role: "tool", toolCallId: id, name, content, isError }
        : { role: "tool", toolCallId: id, name, content },
    );
  }
}

function toMessage({ text, reasoning, opaque }: Reply, toolCalls?: readonly ToolCall[]): Message {
  const message: Message = toolCalls
    ? { role: "assistant", content: text, toolCalls }
    : { role: "assistant", content: text };
  return reasoning || opaque ? { ...message, reasoning, opaque } : message;
}

/** Only a reply that the model finished is an answer. */
function toAnswer(reply: Reply, messages: Message[]): Additions<PipelineState> {
  const { text, refusal, finishReason, toolCalls } = reply;
  if (refusal || finishReason === "content_filter") {
    throw new TroupeError(
      "MODEL_REFUSED",
      `The model refused: ${refusal || "the provider's content filter stopped the reply."}`,
    );
  }
  if (finishReason === "length") {
    const message = "The model's reply was cut off at its length limit. Raise the model's limit on output tokens.";
    return { error: { code: "OUTPUT_CUT_OFF", message }, output: text || undefined };
  }
  if (toolCalls.length > 0 && !text) {
    throw new TroupeError("TOOL_CALL_LIMIT", "The model went on calling tools after maxToolCalls, and gave no answer.");
  }
  messages.push(toMessage(reply));
  return { messages, output: text };
}
