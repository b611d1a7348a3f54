import { TroupeError } from "../../../machines/error.ts";
import type { Message, Model, ModelContext, ModelReply, ModelRequest, TokenUsage } from "../../models/model.ts";

export interface ScriptedToolCall {
  readonly name: string;
  /** Sent as JSON. Default: `{}`. */
  readonly args?: unknown;
  /** Sent as it is, in place of `args`: the way to script broken JSON. */
  readonly arguments?: string;
  /** Default: `call_TURN_POSITION`, both counted from 1. */
  readonly id?: string;
}

export interface ScriptedTurn {
  /** Default: the deltas, joined. */
  readonly text?: string;
  /** The pieces in which the text is streamed. Default: one piece. */
  readonly deltas?: readonly string[];
  readonly toolCalls?: readonly ScriptedToolCall[];
  /** Default: `tool_calls` when there are any, otherwise `stop`. */
  readonly finishReason?: ModelReply["finishReason"];
  readonly usage?: TokenUsage;
  readonly reasoning?: string;
  readonly refusal?: string;
}

export type ScriptFunction = (request: ModelRequest, context: ModelContext) => ScriptedReply | Promise<ScriptedReply>;

/** A string is the answer, an Error is thrown, and a function is asked for the reply. */
export type ScriptedReply = string | Error | ScriptedTurn | ScriptFunction;

export interface ScriptedModel extends Model {
  /** Every request so far, as it was when it arrived. */
  readonly requests: readonly ModelRequest[];
}

/**
 * A model that follows a script, and refuses unpaired tool calls and results as providers do.
 *
 * A list is indexed by the number of assistant messages in the request, not by a counter, so one
 * script serves concurrent runs and a run that another process resumes.
 */
export function scriptedModel(script: readonly ScriptedReply[] | ScriptFunction): ScriptedModel {
  if (typeof script !== "function" && !Array.isArray(script)) {
    throw new TroupeError("INVALID_DEFINITION", 'scriptedModel takes a list of replies, as in ["Hi."], or a function.');
  }
  const requests: ModelRequest[] = [];

  async function generate(request: ModelRequest, context: ModelContext): Promise<ModelReply> {
    context.signal.throwIfAborted();
    // The caller goes on appending to its list of messages.
    requests.push({ ...request, messages: [...request.messages] });
    const fault = findPairingFault(request.messages);
    if (fault) {
      throw new TroupeError(
        "MODEL_BAD_REQUEST",
        `The scripted model refused the history: ${fault}. Follow each tool call directly with exactly one result.`,
      );
    }

    const turn = request.messages.filter(({ role }) => role === "assistant").length + 1;
    let reply = typeof script === "function" ? script : pickReply(script, turn);
    while (typeof reply === "function") reply = await unlessAborted(reply(request, context), context.signal);
    if (reply instanceof Error) throw reply;
    return play(typeof reply === "string" ? { text: reply } : reply, turn, context);
  }

  return { id: "scripted", requests, generate };
}

function pickReply(script: readonly ScriptedReply[], turn: number): ScriptedReply {
  const reply = script[turn - 1];
  if (reply !== undefined) return reply;
  throw new TroupeError(
    "MODEL_FAILED",
    `The script ran out: the model was asked for reply ${turn}, and the script has ${script.length}. ` +
      "Add a reply, or script the model with a function.",
  );
}

/** A script that never answers stands for a hung provider, and must be as easy to cancel. */
function unlessAborted(reply: ScriptedReply | Promise<ScriptedReply>, signal: AbortSignal): Promise<ScriptedReply> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    else signal.addEventListener("abort", abort, { once: true });
    Promise.resolve(reply)
      .finally(() => signal.removeEventListener("abort", abort))
      .then(resolve, reject);
  });
}

function play(scripted: ScriptedTurn, turn: number, context: ModelContext): ModelReply {
  if (typeof scripted !== "object" || scripted === null) {
    throw new TroupeError(
      "MODEL_FAILED",
      `The script gave ${scripted} as reply ${turn}. Return a string, an Error, or an object with text or toolCalls.`,
    );
  }
  const { deltas, text = deltas?.join("") ?? "", toolCalls = [], finishReason, ...rest } = scripted;
  if (rest.reasoning) context.onReasoning?.(rest.reasoning);
  for (const delta of deltas ?? (text ? [text] : [])) {
    context.onText(delta);
    context.signal.throwIfAborted();
  }
  return {
    ...rest,
    text,
    toolCalls: toolCalls.map((call, index) => ({
      id: call.id ?? `call_${turn}_${index + 1}`,
      name: call.name,
      arguments: call.arguments ?? JSON.stringify(call.args === undefined ? {} : call.args),
    })),
    finishReason: finishReason ?? (toolCalls.length > 0 ? "tool_calls" : "stop"),
  };
}

/** Says why a provider would refuse this history: each tool call needs exactly one result, directly after it. */
function findPairingFault(messages: readonly Message[]): string | undefined {
  const waiting = new Set<string>();
  const answered = new Set<string>();

  for (const [index, message] of messages.entries()) {
    if (message.role === "tool") {
      const id = message.toolCallId;
      if (answered.has(id)) return `message ${index} is a second result for tool call "${id}"`;
      if (!waiting.delete(id)) return `message ${index} is a result for "${id}", which was not called just before it`;
      answered.add(id);
      continue;
    }
    if (waiting.size > 0) return `tool call "${[...waiting][0]}" has no result before message ${index}`;
    answered.clear();
    if (message.role !== "assistant") continue;
    for (const { id } of message.toolCalls ?? []) {
      if (waiting.has(id)) return `message ${index} has two tool calls with the id "${id}"`;
      waiting.add(id);
    }
  }
  return waiting.size > 0 ? `tool call "${[...waiting][0]}" has no result` : undefined;
}
