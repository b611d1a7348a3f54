import { backoffMs } from "../../machines/backoff.ts";
import { type ErrorCode, TroupeError, toErrorInfo } from "../../machines/error.ts";
import type { AskContext } from "./background.ts";
import { type ModelConfig, setStandIn, standInFor } from "./config.ts";
import type { ChainedModel, Message, Model, ModelRequest, ToolMessage } from "./model.ts";
import { hasFiles, withoutFiles } from "./result-files.ts";

/** Failures that the same request may well not meet again. */
export const TRANSIENT: ReadonlySet<ErrorCode> = new Set([
  "MODEL_RATE_LIMIT",
  "MODEL_UNAVAILABLE",
  "MODEL_TIMEOUT",
  "MODEL_BAD_RESPONSE",
]);

/** Decides what follows each failure of one request: the same model again, another model, or giving up. */
export class Recovery {
  /** What the next attempt asks. */
  request: ModelRequest;
  readonly #whole: ModelRequest;
  readonly #context: AskContext;
  readonly #first: Model;
  /** The code with which each model was given up on. */
  readonly #failed = new Map<Model, string>();
  #model: Model;
  #attempt = 1;

  constructor(context: AskContext, first: Model, request: ModelRequest) {
    this.request = request;
    this.#whole = request;
    this.#context = context;
    this.#first = first;
    this.#model = first;
  }

  /** Journals and logs its decision. Throws when nothing is left to try. */
  after(error: TroupeError, config: ModelConfig, ms: number): { model: Model; delayMs: number } {
    const context = this.#context;
    const failed = this.#model;
    const failure = { model: failed.id, error: toErrorInfo(error), ms };
    // A provider's message may quote the request, so logs get only the code.
    const fields = { runId: context.run.id, model: failed.id, code: error.code };
    const fallback = fallbacksAfter(this.#first, error.code).find((each) => each !== failed && !this.#failed.has(each));
    const prefersFallback = fallback !== undefined && (error.retryAfterMs ?? 0) > config.maxRetryDelayMs;

    if (dropFiles(this.request, failed, error) || this.#dropTools(error)) {
      context.add({ type: "model.retried", ...failure, attempt: this.#attempt, delayMs: 0 });
      context.log.warn(fields, "a model request was refused, and goes again without files or tools that it can spare");
      return { model: failed, delayMs: 0 };
    }

    if (TRANSIENT.has(error.code) && this.#attempt <= config.retries && !prefersFallback) {
      const attempt = this.#attempt++;
      const delayMs = retryWaitMs(attempt, error.retryAfterMs, config);
      context.add({ type: "model.retried", ...failure, attempt, delayMs });
      context.log.warn({ ...fields, attempt, delayMs }, "a model request failed, and will be retried");
      return { model: failed, delayMs };
    }

    if (!fallback) throw this.#withHistory(error);
    context.add({ type: "model.switched", ...failure, to: fallback.id });
    context.log.warn({ ...fields, to: fallback.id }, "a model request failed, and goes to a fallback");
    this.#failed.set(failed, error.code);
    this.#model = fallback;
    this.#attempt = 1;
    this.request = this.#whole;
    return { model: fallback, delayMs: 0 };
  }

  /** A model may take no tools, or a fallback lack the first model's own. An answer without them is better than none. */
  #dropTools({ code }: TroupeError): boolean {
    const offered = this.request.tools;
    const kept = offered.filter(({ provider }) => this.#model === this.#first || !provider?.runsIt);
    const isAllOptional = kept.length === offered.length && kept.every(({ isOptional }) => isOptional);
    const tools = isAllOptional ? [] : kept;
    if (code !== "MODEL_BAD_REQUEST" || tools.length === offered.length) return false;
    this.request = { ...this.request, tools };
    return true;
  }

  #withHistory(error: TroupeError): TroupeError {
    const notes = Array.from(this.#failed, ([{ id }, code]) => `Before it, "${id}" failed with ${code}.`);
    if (this.#attempt > 1) notes.unshift(`It was tried ${this.#attempt} times.`);
    if (notes.length === 0) return error;
    return new TroupeError(error.code, [error.message, ...notes].join(" "), { cause: error });
  }
}

/** Jitter keeps runs that failed together from coming back together. It never undercuts what the provider asked. */
export function retryWaitMs(
  attempt: number,
  retryAfterMs: number | undefined,
  config: Pick<ModelConfig, "retryDelayMs" | "maxRetryDelayMs">,
): number {
  const { retryDelayMs, maxRetryDelayMs } = config;
  const jitter = Math.random();
  const waitMs =
    retryAfterMs !== undefined && retryAfterMs > 0
      ? retryAfterMs * (1 + jitter / 10)
      : Math.min(backoffMs(attempt - 1, retryDelayMs), maxRetryDelayMs) * (1 - jitter / 2);
  return Math.min(Math.ceil(waitMs), maxRetryDelayMs);
}

function fallbacksAfter({ chains }: ChainedModel, code: ErrorCode): readonly Model[] {
  // Asking around until some model agrees would defeat a content filter.
  if (!chains || code === "MODEL_REFUSED") return [];
  if (code === "MODEL_RATE_LIMIT" && chains.rateLimit) return chains.rateLimit;
  if (code === "MODEL_CONTEXT_OVERFLOW" && chains.contextOverflow) return chains.contextOverflow;
  return chains.other ?? [];
}

/**
 * A file in a tool's result must not fail the run just because the model cannot take it. If the error may be about
 * one, this drops the latest turn's files, or else all that are left. Returns whether it dropped any.
 */
function dropFiles({ messages }: ModelRequest, model: Model, { code, message }: TroupeError): boolean {
  if (code !== "MODEL_BAD_REQUEST" && !/\bimage[ _](input|url)/i.test(message)) return false;
  const isSent = (one: Message): boolean => hasFiles(one) && !standInFor(one, model);
  const latest = messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1).filter(isSent);
  const suspects = latest.length > 0 ? latest : messages.filter(isSent);
  for (const suspect of suspects) {
    const standIn = withoutFiles(suspect as ToolMessage, "this model does not take them");
    setStandIn(suspect, model, standIn);
  }
  return suspects.length > 0;
}
