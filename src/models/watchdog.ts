import { Abortable, LazySignal } from "../../actors/index.ts";
import { TroupeError } from "../../machines/error.ts";
import type { Asking } from "./background.ts";
import type { Model, ModelContext, ModelReply, ModelRequest } from "./model.ts";

interface Watched {
  readonly modelId: string;
  readonly dueAt: number;
  abandon(reason: unknown): void;
}

export type Listener = Required<Omit<ModelContext, "signal">>;

class CallContext extends LazySignal implements ModelContext {
  readonly onText: Listener["onText"];
  readonly onReasoning: Listener["onReasoning"];

  constructor(abortable: Abortable, listener: Listener, isAwaited: () => boolean) {
    super(abortable);
    this.onText = (text) => {
      if (text && isAwaited()) listener.onText(text);
    };
    this.onReasoning = (text) => {
      if (text && isAwaited()) listener.onReasoning(text);
    };
  }
}

/** Gives up on requests that take too long. They all have one limit and so fall due in order: one timer serves all. */
export class Watchdog {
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
    context: Asking,
    model: Model,
    request: ModelRequest,
    onEnd: (() => void) | undefined,
    listener: Listener,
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
