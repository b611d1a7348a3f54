import { Abortable, LazySignal } from "../../actors/index.ts";
import { TroupeError } from "../../machines/error.ts";
import type { Settings } from "../base/settings.ts";
import type { AskContext } from "./background.ts";
import { Limiter } from "./limiter.ts";
import type { Message, Model, ModelContext, ModelReply, ModelRequest } from "./model.ts";
import type { Prices } from "./prices.ts";

/** What all of a runtime's requests to one model share. */
export interface ModelLane {
  readonly retries: number;
  readonly retryDelayMs: number;
  readonly maxRetryDelayMs: number;
  readonly prices: Prices | undefined;
  readonly limiter: Limiter | undefined;
  readonly watchdog: Watchdog;
}

/** Models with no settings of their own share one lane, so ids that callers make up take no memory. */
const lanes = new WeakMap<Settings, { readonly own: ReadonlyMap<string, ModelLane>; readonly common: ModelLane }>();

export function laneOf(settings: Settings, modelId: string): ModelLane {
  let all = lanes.get(settings);
  if (!all) {
    const own = new Map(Object.entries(settings.models).map(([id, given]) => [id, createLane(settings, given)]));
    all = { own, common: createLane(settings, {}) };
    lanes.set(settings, all);
  }
  return all.own.get(modelId) ?? all.common;
}

function createLane(settings: Settings, own: Settings["models"][string]): ModelLane {
  const { maxConcurrent, requestsPerMinute } = own;
  return {
    retries: own.retries ?? settings.modelRetries,
    retryDelayMs: settings.modelRetryDelayMs,
    maxRetryDelayMs: settings.maxModelRetryDelayMs,
    prices: own.prices,
    limiter: maxConcurrent || requestsPerMinute ? new Limiter(maxConcurrent, requestsPerMinute) : undefined,
    watchdog: new Watchdog(own.timeoutMs ?? settings.modelTimeoutMs),
  };
}

interface Watched {
  readonly modelId: string;
  readonly dueAt: number;
  abandon(reason: unknown): void;
}

export type TextListener = Required<Omit<ModelContext, "signal">>;

class CallContext extends LazySignal implements ModelContext {
  readonly #listener: TextListener;
  readonly #isAwaited: () => boolean;

  constructor(abortable: Abortable, listener: TextListener, isAwaited: () => boolean) {
    super(abortable);
    this.#listener = listener;
    this.#isAwaited = isAwaited;
  }

  // Not assigned in the constructor: V8 would make them in its old space, and keep the whole request alive from there.
  readonly onText = (text: string): void => {
    if (text && this.#isAwaited()) this.#listener.onText(text);
  };

  readonly onReasoning = (text: string): void => {
    if (text && this.#isAwaited()) this.#listener.onReasoning(text);
  };
}

/** Gives up on requests that take too long. They all have one limit and so fall due in order: one timer serves all. */
class Watchdog {
  readonly #timeoutMs: number;
  readonly #watched = new Set<Watched>();
  #isSet = false;

  constructor(timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
  }

  /**
   * Makes one attempt, and calls `onEnd` once however it ends. At the limit, or when the run stops, the model is
   * aborted and left behind, since it may not listen. What it writes after that is dropped.
   */
  generate(
    context: AskContext,
    model: Model,
    request: ModelRequest,
    onEnd: (() => void) | undefined,
    listener: TextListener,
  ): Promise<ModelReply> {
    return new Promise((resolve, reject) => {
      if (context.isStopped) onEnd?.();
      const forget = context.onStop((reason) => watched.abandon(reason));
      const abortable = new Abortable();
      const call = new CallContext(abortable, listener, () => this.#watched.has(watched));
      const end = (): boolean => {
        if (!this.#watched.delete(watched)) return false;
        forget();
        context.clock.resume();
        onEnd?.();
        return true;
      };
      const fail = (error: unknown): void => {
        if (end()) reject(error);
      };
      const watched: Watched = {
        modelId: model.id,
        dueAt: performance.now() + this.#timeoutMs,
        abandon(reason) {
          fail(reason);
          abortable.abort(reason);
        },
      };
      this.#watched.add(watched);
      if (!this.#isSet) this.#set(this.#timeoutMs);

      context.clock.pause();
      try {
        Promise.resolve(model.generate(request, call)).then((reply) => end() && resolve(reply), fail);
      } catch (error) {
        fail(error);
      }
    });
  }

  #set(delayMs: number): void {
    this.#isSet = true;
    setTimeout(() => this.#sweep(), delayMs).unref();
  }

  #sweep(): void {
    for (const { modelId, dueAt, abandon } of this.#watched) {
      const leftMs = dueAt - performance.now();
      if (leftMs > 0) {
        this.#set(leftMs);
        return;
      }
      const what = `Model "${modelId}" did not finish within ${this.#timeoutMs} ms.`;
      abandon(new TroupeError("MODEL_TIMEOUT", `${what} If it needs longer, raise the modelTimeoutMs setting.`));
    }
    this.#isSet = false;
  }
}

/** What each model is sent in place of a message whose files it has refused. */
export const standIns = new WeakMap<Message, Map<string, Message>>();

export function withoutRefusedFiles(request: ModelRequest, { id }: Model): ModelRequest {
  if (!request.messages.some((message) => "attachments" in message && standIns.has(message))) return request;
  return { ...request, messages: request.messages.map((message) => standIns.get(message)?.get(id) ?? message) };
}
