import { TroupeError } from "../machines/error.ts";
import type { RunContext } from "./run-context.ts";

/** An abort signal that is made only if the work asks for it. */
export class Abortable {
  #controller: AbortController | undefined;

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  abort(reason: unknown): void {
    this.#controller ??= new AbortController();
    this.#controller.abort(reason);
  }
}

export type Attempt =
  { readonly type: "result"; readonly value: unknown } | { readonly type: "error"; readonly error: unknown };

/**
 * Runs a user's function once, for at most `timeoutMs`. At the limit it is aborted and left behind, since it may
 * not listen. Rejects only when the run is stopped.
 */
export function attempt(
  context: RunContext,
  name: string,
  timeoutMs: number,
  work: (abortable: Abortable) => unknown,
): Promise<Attempt> {
  return new Promise((resolve, reject) => {
    const abortable = new Abortable();
    const forget = context.onStop((reason) => {
      clearTimeout(timer);
      abortable.abort(reason);
      reject(reason);
    });
    let ended = false;
    const end = (outcome: Attempt): void => {
      if (ended) return;
      ended = true;
      context.clock.resume();
      clearTimeout(timer);
      forget();
      resolve(outcome);
    };
    const timer = setTimeout(() => {
      const error = new TroupeError("TOOL_TIMEOUT", `"${name}" timed out after ${timeoutMs} ms.`);
      end({ type: "error", error });
      abortable.abort(error);
    }, timeoutMs);

    context.clock.pause();
    try {
      Promise.resolve(work(abortable)).then(
        (value) => end({ type: "result", value }),
        (error) => end({ type: "error", error }),
      );
    } catch (error) {
      end({ type: "error", error });
    }
  });
}
