import {
  type Attempt,
  attempt,
  elapsedMs,
  LazySignal,
  type ModelCall,
  type OpenModelCall,
  type RecordKey,
  type RunContext,
  type RunState,
  recorded,
  type TimeLimit,
  type Trial,
  type Usage,
} from "../../actors/index.ts";
import { type ErrorInfo, TroupeError, toTroupeError } from "../../machines/error.ts";
import type { Settings } from "../base/settings.ts";
import type { AskContext } from "./background.ts";
import { checkBudget } from "./budget.ts";
import { type ModelConfig, modelConfigOf, withoutRefusedFiles } from "./config.ts";
import type { Message, Model, ModelContext, ModelReply, ModelRequest, Reply, TokenUsage, ToolCall } from "./model.ts";
import { costUsdOf } from "./prices.ts";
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
class SinkWriter {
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

/** What a model is given. Whatever it writes after its attempt has ended is dropped. */
class WritingContext extends LazySignal implements ModelContext {
  readonly #trial: Trial;
  readonly #writer: SinkWriter;

  constructor(trial: Trial, writer: SinkWriter) {
    super(trial);
    this.#trial = trial;
    this.#writer = writer;
  }

  // Not assigned in the constructor: V8 would make them in its old space, and keep the whole request alive from there.
  readonly onText = (text: string): void => {
    if (text && !this.#trial.isOver) this.#writer.onText(text);
  };

  readonly onReasoning = (text: string): void => {
    if (text && !this.#trial.isOver) this.#writer.onReasoning(text);
  };
}

/** One attempt at a request. */
class Generation implements OpenModelCall, TimeLimit {
  readonly key: string;
  readonly startedAt = performance.now();
  readonly writer: SinkWriter;
  readonly model: Model;
  readonly config: ModelConfig;
  readonly #request: ModelRequest;

  constructor(key: string, model: Model, config: ModelConfig, request: ModelRequest, sink: TextSink | undefined) {
    this.key = key;
    this.writer = new SinkWriter(sink);
    this.model = model;
    this.config = config;
    this.#request = request;
  }

  get name(): string {
    return this.model.id;
  }

  get timeoutMs(): number {
    return this.config.timeoutMs;
  }

  /** Rejects only when the run is stopped. A model cannot pause. */
  run(context: AskContext): Promise<Attempt> {
    const generate = (trial: Trial): unknown =>
      this.model.generate(this.#request, new WritingContext(trial, this.writer));
    return attempt(context, this, generate) as Promise<Attempt>;
  }

  errorOnTimeout(): TroupeError {
    const what = `Model "${this.name}" did not finish within ${this.timeoutMs} ms.`;
    return new TroupeError("MODEL_TIMEOUT", `${what} If it needs longer, raise the modelTimeoutMs setting.`);
  }

  /** For a call whose provider never got to say what it used. */
  estimate(): ModelCall {
    const { written } = this.writer;
    const inputTokens = tokensOfAll(this.#request.messages) + tokensOfTools(this.#request.tools);
    const outputTokens = written ? tokensOf({ role: "assistant", content: written }) : 0;
    const usage = {
      ...usageOf({ usage: { inputTokens, outputTokens } }, this.model, this.config),
      estimatedCalls: 1,
    };
    return { id: this.name, ms: elapsedMs(this.startedAt), usage, at: Date.now() };
  }
}

export type AskModel = (
  context: RunContext,
  key: string,
  model: Model,
  request: ModelRequest,
  sink?: TextSink,
) => Promise<Reply>;

/** A request that has been made to fit its model, and hears what comes of it. */
export interface Fitting {
  learn(usage: TokenUsage): void;
  /** Nothing is left to try. Asks again with less, if that may help, and otherwise throws the error. */
  askAgain(error: unknown): Promise<Reply>;
}

/** The record that a reply of the run has had sources. */
export const CITES_KEY: RecordKey<true> = "cites";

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
export function askModel(
  context: AskContext,
  key: RecordKey<Reply>,
  chosen: Model,
  given: ModelRequest,
  sink?: TextSink,
  fitting?: Fitting,
): Promise<Reply> {
  context.throwIfStopped();
  context.onActivity?.("thinking");
  const { sandbox } = context as Partial<RunContext>;
  const question = { model: chosen, request: filters.get(context.run)?.(given) ?? given };
  const { model, request } = sandbox?.screen(context as RunContext, key, question) ?? question;
  return new Attempts(context, key, sink, fitting).make(model, request);
}

/** The attempts at one request. Not an `async` loop, whose frame every run that waits for a model would hold. */
class Attempts {
  readonly #context: AskContext;
  readonly #key: RecordKey<Reply>;
  readonly #sink: TextSink | undefined;
  readonly #fitting: Fitting | undefined;
  #recovery: Recovery | undefined;

  constructor(context: AskContext, key: RecordKey<Reply>, sink?: TextSink, fitting?: Fitting) {
    this.#context = context;
    this.#key = key;
    this.#sink = sink;
    this.#fitting = fitting;
  }

  make(model: Model, whole: ModelRequest): Promise<Reply> {
    const context = this.#context;
    const request = withoutRefusedFiles(whole, model);
    const config = modelConfigOf(context.settings as Settings, model.id);
    if (context.run.created.budget) checkBudget(context, model.id, config.prices);
    if (logsText(context)) {
      const [messages, tools] = [request.messages.map(withoutBytes), request.tools.map(({ name }) => name)];
      context.log.debug({ runId: context.run.id, model: model.id, messages, tools }, "model request");
    }
    const send = (leave?: () => void): Promise<Reply> =>
      this.#send(new Generation(this.#key, model, config, request, this.#sink), whole, leave);
    return config.limiter ? config.limiter.enter(context).then(send) : send();
  }

  #send(call: Generation, whole: ModelRequest, leave: (() => void) | undefined): Promise<Reply> {
    const open = this.#context.run.openModelCalls.add(call);
    const running = call.run(this.#context);
    return (leave ? running.finally(leave) : running).then((outcome) => {
      if (outcome.type === "error") this.#context.throwIfStopped();
      open.remove();
      return outcome.type === "error"
        ? this.#recover(call, whole, outcome.error)
        : this.#accept(call, outcome.value as ModelReply);
    });
  }

  async #recover(
    { model, config, writer, startedAt }: Generation,
    whole: ModelRequest,
    cause: unknown,
  ): Promise<Reply> {
    const context = this.#context;
    this.#recovery ??= new Recovery(context, model, whole);
    const error = toTroupeError(cause, "MODEL_FAILED", `Model "${model.id}" failed`);
    let next: ReturnType<Recovery["after"]>;
    try {
      next = this.#recovery.after(error, config, elapsedMs(startedAt));
    } catch (last) {
      if (!this.#fitting) throw last;
      return this.#fitting.askAgain(last);
    }
    writer.takeBack();
    if (next.delayMs > 0) await context.idle(context.sleep(next.delayMs));
    return this.make(next.model, this.#recovery.request);
  }

  #accept({ model, config, writer, startedAt }: Generation, raw: ModelReply): Reply {
    const context = this.#context;
    const reply = toReply(raw, model, this.#key);
    writer.finish(reply);
    if (logsText(context)) context.log.debug({ runId: context.run.id, model: model.id, reply }, "model reply");
    const usage = usageOf(raw, model, config);
    if (reply.sources && !context.run.records.has(CITES_KEY)) context.add(recorded(CITES_KEY, true));
    context.add(recorded(this.#key, reply, { id: model.id, ms: elapsedMs(startedAt), usage, at: Date.now() }));
    this.#fitting?.learn(usage);
    return reply;
  }
}

/** A reply has yet to pass the policies, and so has what a judge is asked. */
function logsText(context: AskContext): boolean {
  return context.log.isLevelEnabled("debug") && !context.isRedacted;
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
  if (!raw || typeof text !== "string" || !Array.isArray(toolCalls) || !toolCalls.every(isCall)) {
    const expected = "{ text: string, toolCalls: { id, name, arguments: string }[], finishReason }";
    throw new TroupeError("MODEL_BAD_RESPONSE", `Model "${model.id}" must reply with ${expected}.`);
  }
  const ids = toolCalls.length > 1 ? new Set<string>() : undefined;
  const calls = toolCalls.map((call: ToolCall, index): ToolCall => {
    const id = call.id && !ids?.has(call.id) ? call.id : `call_${key.replace(/\W/g, "_")}_${index}`;
    ids?.add(id);
    return { id, name: call.name, arguments: call.arguments };
  });
  const reply = { text, toolCalls: calls, finishReason, reasoning, refusal, opaque: opaque && copyOf(opaque) };
  return sources?.length ? { ...reply, sources: copyOf(sources) } : reply;
}

function isCall(call: ToolCall): boolean {
  return typeof call?.name === "string" && typeof call.arguments === "string";
}

function copyOf<Value>(value: Value): Value {
  return JSON.parse(JSON.stringify(value));
}

function usageOf({ usage }: Pick<ModelReply, "usage">, { id }: Model, { prices }: ModelConfig): Usage {
  // A NaN in the sum would switch every budget off.
  if (!usage || !isCount(usage.inputTokens) || !isCount(usage.outputTokens)) {
    return { inputTokens: 0, outputTokens: 0, modelCalls: 1, unreportedCalls: 1 };
  }
  const costUsd = costUsdOf(id, usage, prices);
  const { inputTokens, outputTokens, cachedInputTokens, cacheWriteTokens, reasoningTokens } = usage;
  const counted: { -readonly [Key in keyof Usage]: Usage[Key] } = { inputTokens, outputTokens, modelCalls: 1 };
  if (cachedInputTokens !== undefined) counted.cachedInputTokens = cachedInputTokens;
  if (cacheWriteTokens !== undefined) counted.cacheWriteTokens = cacheWriteTokens;
  if (reasoningTokens !== undefined) counted.reasoningTokens = reasoningTokens;
  if (costUsd !== undefined) counted.costUsd = costUsd;
  return counted;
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
