import type { Settings } from "../base/settings.ts";
import { Limiter } from "./limiter.ts";
import type { Message, Model, ModelRequest } from "./model.ts";
import type { Prices } from "./prices.ts";

/** What all of a runtime's requests to one model share. */
export interface ModelConfig {
  readonly retries: number;
  readonly retryDelayMs: number;
  readonly maxRetryDelayMs: number;
  readonly prices: Prices | undefined;
  readonly limiter: Limiter | undefined;
  readonly timeoutMs: number;
}

/** Models with no settings of their own share one config, so ids that callers make up take no memory. */
const configs = new WeakMap<
  Settings,
  { readonly own: ReadonlyMap<string, ModelConfig>; readonly common: ModelConfig }
>();

export function modelConfigOf(settings: Settings, modelId: string): ModelConfig {
  let all = configs.get(settings);
  if (!all) {
    const own = new Map(Object.entries(settings.models).map(([id, given]) => [id, createConfig(settings, given)]));
    all = { own, common: createConfig(settings, {}) };
    configs.set(settings, all);
  }
  return all.own.get(modelId) ?? all.common;
}

function createConfig(settings: Settings, own: Settings["models"][string]): ModelConfig {
  const { maxConcurrent, requestsPerMinute } = own;
  return {
    retries: own.retries ?? settings.modelRetries,
    retryDelayMs: settings.modelRetryDelayMs,
    maxRetryDelayMs: settings.maxModelRetryDelayMs,
    prices: own.prices,
    limiter: maxConcurrent || requestsPerMinute ? new Limiter(maxConcurrent, requestsPerMinute) : undefined,
    timeoutMs: own.timeoutMs ?? settings.modelTimeoutMs,
  };
}

/** What each model is sent in place of a message whose files it has refused. Until one has, no request is searched. */
let standIns: WeakMap<Message, Map<string, Message>> | undefined;

export function standInFor(message: Message, { id }: Model): Message | undefined {
  return standIns?.get(message)?.get(id);
}

export function setStandIn(message: Message, { id }: Model, standIn: Message): void {
  standIns ??= new WeakMap();
  standIns.set(message, new Map(standIns.get(message)).set(id, standIn));
}

export function withoutRefusedFiles(request: ModelRequest, model: Model): ModelRequest {
  if (!standIns || !request.messages.some((message) => "attachments" in message && standInFor(message, model)))
    return request;
  return { ...request, messages: request.messages.map((message) => standInFor(message, model) ?? message) };
}
