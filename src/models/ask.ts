import { elapsedMs, type RunContext } from "../../actors/run-context.ts";
import type { Usage } from "../../actors/usage.ts";
import { TroupeError, toTroupeError } from "../../machines/error.ts";
import type { Model, ModelReply, ModelRequest, ToolCall } from "./model.ts";

/** A reply as the journal keeps it. */
export type Reply = Omit<ModelReply, "usage">;

/** Where a model's text goes as it is written. */
export interface Voice {
  say(text: string): void;
  /** Takes back all that has been said. */
  reset(): void;
}

export function recordedReply(context: RunContext, key: string): Reply | undefined {
  return context.run.records.get(key) as Reply | undefined;
}

/** Asks a model, passes its text on to readers as it comes, and journals the reply under `key`. */
export async function askModel(
  context: RunContext,
  key: string,
  model: Model,
  request: ModelRequest,
  voice?: Voice,
): Promise<Reply> {
  const { log, run } = context;
  context.throwIfStopped();
  context.onActivity?.("thinking");
  if (log.isLevelEnabled("debug")) {
    const tools = request.tools.map(({ name }) => name);
    log.debug({ runId: run.id, model: model.id, messages: request.messages, tools }, "model request");
  }

  const startedAt = performance.now();
  let streamed = false;
  let answered = false;
  let raw: ModelReply;
  context.clock.pause();
  try {
    raw = await model.generate(request, {
      get signal() {
        return context.signal;
      },
      onText(text) {
        if (!text || answered) return;
        streamed = true;
        voice?.say(text);
      },
    });
  } catch (error) {
    throw toTroupeError(error, "MODEL_FAILED", `Model "${model.id}" failed`);
  } finally {
    answered = true;
    context.clock.resume();
  }

  const reply = toReply(raw, model, key);
  if (!streamed && reply.text) voice?.say(reply.text);
  log.debug({ runId: run.id, model: model.id, reply }, "model reply");
  context.add({
    type: "recorded",
    key,
    value: reply,
    model: { id: model.id, ms: elapsedMs(startedAt), usage: usageOf(raw) },
  });
  return reply;
}

/** Users write their own models, so a reply is checked and copied before it is trusted. */
function toReply(raw: ModelReply, model: Model, key: string): Reply {
  const { text = "", toolCalls = [], finishReason, reasoning, refusal, opaque } = raw ?? {};
  const isCall = (call: ToolCall): boolean => typeof call?.name === "string" && typeof call.arguments === "string";
  if (!raw || typeof text !== "string" || !Array.isArray(toolCalls) || !toolCalls.every(isCall)) {
    const expected = "{ text: string, toolCalls: { id, name, arguments: string }[], finishReason }";
    throw new TroupeError("MODEL_BAD_RESPONSE", `Model "${model.id}" must reply with ${expected}.`);
  }
  const ids = new Set<string>();
  const calls = toolCalls.map((call: ToolCall, index): ToolCall => {
    const id = call.id && !ids.has(call.id) ? call.id : `call_${key.replace(/\W/g, "_")}_${index}`;
    ids.add(id);
    return { id, name: call.name, arguments: call.arguments };
  });
  return {
    text,
    toolCalls: calls,
    finishReason,
    reasoning,
    refusal,
    opaque: opaque && JSON.parse(JSON.stringify(opaque)),
  };
}

function usageOf({ usage }: ModelReply): Usage {
  return usage ? { ...usage, modelCalls: 1 } : { inputTokens: 0, outputTokens: 0, modelCalls: 1, unreportedCalls: 1 };
}
