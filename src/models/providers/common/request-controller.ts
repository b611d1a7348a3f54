import type { ErrorCode, TroupeError } from "../../../../machines/error.ts";

export interface TimeLimits {
  readonly timeoutMs: number;
  readonly idleTimeoutMs: number;
}

/** One request's own signal. It aborts with the run's, or when the request takes or stays silent too long. */
export class RequestController extends AbortController {
  readonly #parent: AbortSignal;
  readonly #total: NodeJS.Timeout;
  readonly #idle: NodeJS.Timeout | undefined;
  readonly #cancel = (): void => this.abort(this.#parent.reason);

  constructor(
    parent: AbortSignal,
    limits: TimeLimits,
    stream: boolean,
    fail: (code: ErrorCode, what: string) => TroupeError,
  ) {
    super();
    parent.throwIfAborted();
    const abortAfter = (limit: keyof TimeLimits, what: string): NodeJS.Timeout =>
      setTimeout(() => {
        this.abort(fail("MODEL_TIMEOUT", `${what} ${limits[limit]} ms. Try again, or raise its ${limit}.`));
      }, limits[limit]);
    this.#parent = parent;
    this.#total = abortAfter("timeoutMs", "did not finish within");
    this.#idle = stream ? abortAfter("idleTimeoutMs", "sent nothing for") : undefined;
    parent.addEventListener("abort", this.#cancel);
  }

  resetIdleTimer(): void {
    this.#idle?.refresh();
  }

  end(): void {
    clearTimeout(this.#total);
    clearTimeout(this.#idle);
    this.#parent.removeEventListener("abort", this.#cancel);
  }
}
