import {
  type Account,
  BUDGET_MEASURES,
  closeModelCall,
  elapsedMs,
  type ModelCall,
  openModelCall,
  type RecordKey,
  type RunContext,
  type RunState,
  recorded,
  type Usage,
} from "../../actors/index.ts";
import { type ErrorInfo, TroupeError, toTroupeError } from "../../machines/error.ts";
import type { Settings } from "../base/settings.ts";
import type { AskContext } from "./background.ts";
import { laneOf, type ModelLane, type TextListener, withoutRefusedFiles } from "./lane.ts";
import type { Message, Model, ModelReply, ModelRequest, Reply, TokenUsage, ToolCall } from "./model.ts";
import { costUsdOf, hasPrice, type Prices } from "./prices.ts";
import { Recovery } from "./recovery.ts";
import { hasFiles } from "./result-files.ts";
import { tokensOf, tokensOfAll, tokensOfTools } from "./tokens.ts";

/** Where a model's text goes as it is written. */
export interface TextSink {
  write(text: string): void;
  /** A reply is over. It is not whole if it was cut off. */
  end?(isWhole: boolean): void;
  /** Takes back all that has been written. */
  reset(): void;
  /** Where its reasoning goes. */
  readonly reasoning?: TextSink | undefined;
}

/** Passes what one attempt writes on to a sink. */
class SinkWriter implements TextListener {
  /** Its text and reasoning so far. */
  written = "";
  readonly #sink: TextSink | undefined;
  #hasText = false;
  #hasReasoning = false;
  #isReasoning = false;

  constructor(sink: TextSink | undefined) {
    this.#sink = sink;
  }

  onText(text: string): void {
    // What is held back of the reasoning belongs before the text.
    if (this.#isReasoning && text.trim()) this.#endReasoning(true);
    this.#hasText = true;
    this.written += text;
    this.#sink?.write(text);
  }

  onReasoning(text: string): void {
    this.#hasReasoning = true;
    this.written += text;
    this.#isReasoning = true;
    this.#sink?.reasoning?.write(text);
  }

  takeBack(): void {
    if (this.#hasReasoning) this.#sink?.reasoning?.reset();
    if (this.#hasText) this.#sink?.reset();
  }

  /** Writes whatever the model did not pass on as it wrote. */
  finish({ text, reasoning, finishReason }: Reply): void {
    const isWhole = finishReason !== "length" && finishReason !== "content_filter";
    if (!this.#hasReasoning && reasoning && typeof reasoning === "string") this.onReasoning(reasoning);
    if (!this.#hasText && text) this.onText(text);
    if (this.#isReasoning) this.#endReasoning(isWhole);
    this.#sink?.end?.(isWhole);
  }

  #endReasoning(isWhole: boolean): void {
    this.#isReasoning = false;
    this.#sink?.reasoning?.end?.(isWhole);
  }
}

export type AskModel = (
  context: RunContext,
  key: string,
  model: Model,
  request: ModelRequest,
  sink?: TextSink,
) => Promise<Reply>;

const filters = new WeakMap<RunState, (request: ModelRequest) => ModelRequest>();

/** From now on, each request that is made for the run goes through `filter`, whichever step or job makes it. */
export function filterRequests(run: RunState, filter: (request: ModelRequest) => ModelRequest): void {
  filters.set(run, filter);
}

export function recordedReply(context: RunContext, key: RecordKey<Reply>): Reply | undefined {
  return context.run.records.get(key);
}

/**
 * The one way in which a step asks a model: within the run's budget and the model's limits, with retries and
 * fallbacks. It passes the text on to readers as it comes, and journals the reply and its cost under `key`.
 */
export async function askModel(
  context: AskContext,
  key: RecordKey<Reply>,
  chosen: Model,
  given: ModelRequest,
  sink?: TextSink,
  onUsage?: (usage: TokenUsage) => void,
): Promise<Reply> {
  const { log, run } = context;
  context.throwIfStopped();
  context.onActivity?.("thinking");
  const { sandbox } = context as Partial<RunContext>;
  const first = sandbox ? await sandbox.modelFor(context as RunContext, key, chosen, given) : chosen;
  const whole = filters.get(run)?.(given) ?? given;
  // A reply has yet to pass the policies, and so has what a judge is asked.
  const logsText = log.isLevelEnabled("debug") && !context.isRedacted;
  let recovery: Recovery | undefined;

  for (let model = first; ; ) {
    const request = withoutRefusedFiles(recovery?.request ?? whole, model);
    const lane = laneOf(context.settings as Settings, model.id);
    if (run.created.budget) checkBudget(context, model.id, lane.prices);
    if (logsText) {
      const tools = request.tools.map(({ name }) => name);
      log.debug(
        { runId: run.id, model: model.id, messages: request.messages.map(withoutBytes), tools },
        "model request",
      );
    }

    const leave = lane.limiter && (await lane.limiter.enter(context));
    const startedAt = performance.now();
    const writer = new SinkWriter(sink);
    const call = { key, estimate: () => estimatedCall(model, lane, request, writer.written, startedAt) };
    openModelCall(run, call);
    let raw: ModelReply;
    try {
      raw = await lane.watchdog.generate(context, model, request, leave, writer);
      closeModelCall(run, call);
    } catch (cause) {
      context.throwIfStopped();
      closeModelCall(run, call);
      recovery ??= new Recovery(context, first, whole);
      const error = toTroupeError(cause, "MODEL_FAILED", `Model "${model.id}" failed`);
      const next = recovery.after(error, lane, elapsedMs(startedAt));
      writer.takeBack();
      if (next.delayMs > 0) await context.idle(context.sleep(next.delayMs));
      model = next.model;
      continue;
    }

    const reply = toReply(raw, model, key);
    writer.finish(reply);
    if (logsText) log.debug({ runId: run.id, model: model.id, reply }, "model reply");
    const usage = usageOf(raw, model, lane);
    context.add(recorded(key, reply, { id: model.id, ms: elapsedMs(startedAt), usage, at: Date.now() }));
    onUsage?.(usage);
    return reply;
  }
}

/** A logger would spell an attachment out byte by byte. */
function withoutBytes(message: Message): object {
  const sized = (part: object): object =>
    "data" in part && part.data instanceof Uint8Array ? { ...part, data: `[${part.data.length} bytes]` } : part;
  if (hasFiles(message)) return { ...message, attachments: message.attachments.map(sized) };
  return typeof message.content === "string" ? message : { ...message, content: message.content.map(sized) };
}

/** Users write their own models, so a reply is checked and copied before it is trusted. */
function toReply(raw: ModelReply, model: Model, key: string): Reply {
  const { text = "", toolCalls = [], finishReason, reasoning, refusal, opaque, sources } = raw ?? {};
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
    ...(sources?.length && { sources: JSON.parse(JSON.stringify(sources)) }),
  };
}

function usageOf({ usage }: Pick<ModelReply, "usage">, { id }: Model, { prices }: ModelLane): Usage {
  // A NaN in the sum would switch every budget off.
  if (!usage || !isCount(usage.inputTokens) || !isCount(usage.outputTokens)) {
    return { inputTokens: 0, outputTokens: 0, modelCalls: 1, unreportedCalls: 1 };
  }
  const costUsd = costUsdOf(id, usage, prices);
  const { billing: _, ...tokens } = usage;
  return Object.assign(tokens, costUsd === undefined ? { modelCalls: 1 } : { modelCalls: 1, costUsd });
}

/** For a call whose provider never got to say what it used. */
function estimatedCall(
  model: Model,
  lane: ModelLane,
  request: ModelRequest,
  written: string,
  startedAt: number,
): ModelCall {
  const inputTokens = tokensOfAll(request.messages) + tokensOfTools(request.tools);
  const outputTokens = written ? tokensOf({ role: "assistant", content: written }) : 0;
  const usage = { ...usageOf({ usage: { inputTokens, outputTokens } }, model, lane), estimatedCalls: 1 };
  return { id: model.id, ms: elapsedMs(startedAt), usage, at: Date.now() };
}

function isCount(tokens: number): boolean {
  return Number.isFinite(tokens) && tokens >= 0;
}

/** Only a reply that the model finished is an answer. */
export function faultIn({ text, refusal, finishReason, toolCalls }: Reply): ErrorInfo | undefined {
  if (refusal || finishReason === "content_filter") {
    return {
      code: "MODEL_REFUSED",
      message: `The model refused: ${refusal || "the provider's content filter stopped the reply."}`,
    };
  }
  if (finishReason === "length") {
    return {
      code: "OUTPUT_CUT_OFF",
      message: "The model's reply was cut off at its length limit. Raise the model's limit on output tokens.",
    };
  }
  if (toolCalls.length === 0 || text) return undefined;
  return {
    code: "TOOL_CALL_LIMIT",
    message: "The model went on calling tools after maxToolCalls, and gave no answer.",
  };
}

/** Throws unless the run may make one more call to this model. A budget that cannot be measured allows none. */
function checkBudget(context: AskContext, modelId: string, prices: Prices | undefined): void {
  for (const account of context.accounts().reverse()) checkAccount(account, modelId, prices);
}

function checkAccount({ run, usage, left }: Account, modelId: string, prices: Prices | undefined): void {
  for (const measure of BUDGET_MEASURES) {
    const rest = left[measure];
    if (rest === undefined || rest > 0) continue;
    const limit = run.created.budget?.[measure] ?? 0;
    throw new TroupeError(
      "BUDGET_EXCEEDED",
      `Run "${run.id}" has used ${Number((limit - rest).toFixed(8))} of its budget.${measure} of ${limit}, ` +
        "so it makes no more model calls. To go on, fork it with a new budget.",
    );
  }
  if (left.costUsd !== undefined && !hasPrice(modelId, prices)) {
    throw new TroupeError(
      "BUDGET_UNMEASURABLE",
      `Run "${run.id}" has a budget in dollars, but model "${modelId}" has no known price. ` +
        `Set models["${modelId}"].prices in the runtime's settings, or give the budget in tokens.`,
    );
  }
  if (usage.unreportedCalls && (left.tokens ?? left.costUsd) !== undefined) {
    throw new TroupeError(
      "BUDGET_UNMEASURABLE",
      `Run "${run.id}" has a budget in tokens or dollars, but its model did not report what it used. ` +
        "Have the model report usage, or give the budget in modelCalls.",
    );
  }
}
