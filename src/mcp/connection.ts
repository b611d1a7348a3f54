import type { RequestOptions } from "@modelcontextprotocol/sdk/shared/protocol.js";
import type { CallToolRequest } from "@modelcontextprotocol/sdk/types.js";
import { isTroupeError, messageOf, TroupeError } from "../../machines/error.ts";
import { reasonOf, surelyDidNotRun } from "./failure.ts";
import { Disconnected } from "./link.ts";
import type { Config } from "./options.ts";
import type { Reply } from "./reply.ts";
import { Session } from "./session.ts";

/** Keeps a session with one server, and makes a new one when a call finds it gone. */
export class Connection {
  readonly #config: Config;
  readonly #onTools: (listed: readonly unknown[]) => void;
  /** Retired ones too, until they have closed. */
  readonly #sessions = new Set<Session>();
  #current: { readonly session: Session; readonly ready: Promise<Session> } | undefined;
  #closed = false;

  constructor(config: Config, onTools: (listed: readonly unknown[]) => void) {
    this.#config = config;
    this.#onTools = onTools;
  }

  get closed(): boolean {
    return this.#closed;
  }

  /** Calls that arrive together share one handshake. A failed one is forgotten, so the next call tries again. */
  open(): Promise<Session> {
    this.#closed = false;
    if (this.#current) return this.#current.ready;
    const session: Session = new Session(this.#config, {
      onTools: this.#onTools,
      onClosed: () => {
        this.#sessions.delete(session);
        this.#drop(session);
      },
    });
    this.#sessions.add(session);
    const ready = session.open().then(
      () => session,
      (cause) => {
        this.#drop(session);
        if (isTroupeError(cause)) throw cause;
        const advice = "url" in this.#config ? "`url` and `headers`" : "`command`, `args`, `env` and `cwd`";
        const message = `${this.#config.what} is unavailable: ${reasonOf(cause)}.${session.lastWords} Check its ${advice}.`;
        throw new TroupeError("MCP_UNAVAILABLE", message, { cause });
      },
    );
    this.#current = { session, ready };
    return ready;
  }

  /** Throws TOOL_FAILED if the call surely did not run, and otherwise OUTCOME_UNKNOWN. */
  async call(params: CallToolRequest["params"], options: RequestOptions): Promise<Reply> {
    const { what } = this.#config;
    for (let resent = false; ; resent = true) {
      const session = await this.#sessionForCall();
      if (options.signal?.aborted) throw this.#notRun("it was stopped");
      try {
        return await session.call(params, options);
      } catch (cause) {
        if (cause instanceof Disconnected) {
          this.#drop(session);
          void session.retire();
          if (!resent) continue;
        }
        if (surelyDidNotRun(cause)) throw this.#notRun(reasonOf(cause), cause);
        throw new TroupeError("OUTCOME_UNKNOWN", `${what} gave no result for "${params.name}": ${reasonOf(cause)}.`, {
          cause,
        });
      }
    }
  }

  /** Until the next `open`, calls fail rather than start the server again. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#current = undefined;
    await Promise.all([...this.#sessions].map((session) => session.close()));
  }

  async #sessionForCall(): Promise<Session> {
    if (this.#closed) throw this.#notRun("the connection has been closed");
    try {
      return await this.open();
    } catch (cause) {
      if (!this.#closed) this.#config.warn(messageOf(cause));
      throw this.#notRun("the server is unavailable", cause);
    }
  }

  #drop(session: Session): void {
    if (this.#current?.session === session) this.#current = undefined;
  }

  #notRun(reason: string, cause?: unknown): TroupeError {
    return new TroupeError("TOOL_FAILED", `${this.#config.what} did not run the call: ${reason}.`, { cause });
  }
}
