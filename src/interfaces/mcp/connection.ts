import { setTimeout as sleep } from "node:timers/promises";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import type { RequestOptions } from "@modelcontextprotocol/sdk/shared/protocol.js";
import type { CallToolRequest } from "@modelcontextprotocol/sdk/types.js";
import { isTroupeError, messageOf, TroupeError } from "../../../machines/error.ts";
import { Disconnected, NotAccepted, reasonOf, surelyDidNotRun } from "./failure.ts";
import type { McpConfig } from "./options.ts";
import type { ToolReply } from "./reply.ts";
import { McpSession } from "./session.ts";

/** How long a health check waits for a handshake. After that the server counts as healthy, but still starting. */
const STARTING_MS = 1000;

/** Keeps a session with one server, and makes a new one when a call finds it gone. */
export class McpConnection {
  readonly #config: McpConfig;
  readonly #onTools: (listed: readonly unknown[]) => void;
  /** The current session, and retired ones that have yet to close. */
  readonly #sessions = new Set<McpSession>();
  #current: { readonly session: McpSession; readonly ready: Promise<McpSession> } | undefined;
  #closed = false;
  #lastHandshakeFailed = false;
  /** Set while a person has yet to log in, with the token that was refused. */
  #awaitedLogin: { readonly token: string | undefined } | undefined;

  constructor(config: McpConfig, onTools: (listed: readonly unknown[]) => void) {
    this.#config = config;
    this.#onTools = onTools;
  }

  get closed(): boolean {
    return this.#closed;
  }

  /** Calls that arrive together share one handshake. A failed one is forgotten, so the next call tries again. */
  open(): Promise<McpSession> {
    this.#closed = false;
    if (this.#current) return this.#current.ready;
    const session: McpSession = new McpSession(this.#config, {
      onTools: this.#onTools,
      onClosed: () => {
        this.#sessions.delete(session);
        this.#drop(session);
      },
    });
    this.#sessions.add(session);
    const ready = session.open().then(
      () => {
        this.#lastHandshakeFailed = false;
        return session;
      },
      async (cause) => {
        this.#lastHandshakeFailed = true;
        this.#drop(session);
        if (await this.#needsLogin(cause)) throw this.#loginError(cause);
        if (isTroupeError(cause)) throw cause;
        const advice =
          "url" in this.#config ? "`url`, `headers` and `authProvider`" : "`command`, `args`, `env` and `cwd`";
        const message = `${this.#config.what} is unavailable: ${reasonOf(cause)}.${session.exitReason} Check its ${advice}.`;
        throw new TroupeError("MCP_UNAVAILABLE", message, { cause });
      },
    );
    this.#current = { session, ready };
    return ready;
  }

  /** Throws TOOL_FAILED if the call surely did not run, and otherwise OUTCOME_UNKNOWN. */
  async call(params: CallToolRequest["params"], options: RequestOptions): Promise<ToolReply> {
    const { what } = this.#config;
    for (let resent = false; ; resent = true) {
      const session = await this.#sessionForCall();
      if (options.signal?.aborted) throw this.#notRun("it was stopped");
      try {
        return await session.call(params, options);
      } catch (cause) {
        if (this.#retireIfGone(session, cause) && !resent) continue;
        if (await this.#needsLogin(cause)) throw this.#notRun("somebody has to log in to it first", cause);
        if (surelyDidNotRun(cause)) throw this.#notRun(reasonOf(cause), cause);
        throw new TroupeError("OUTCOME_UNKNOWN", `${what} gave no result for "${params.name}": ${reasonOf(cause)}.`, {
          cause,
        });
      }
    }
  }

  /** The health check that all the server's tools share. It reconnects, as a call would. */
  readonly check = async ({ signal }: { readonly signal: AbortSignal }): Promise<void> => {
    const { what } = this.#config;
    // To ask again would start another login, and spoil the one under way.
    if (this.#awaitedLogin && this.#awaitedLogin.token === (await this.#token())) throw this.#loginError();
    for (let resent = false; ; resent = true) {
      if (this.#closed) throw new Error(`${what} has been closed.`);
      const starting = this.#lastHandshakeFailed ? [] : [sleep(STARTING_MS, undefined, { ref: false })];
      const session = await Promise.race([this.open(), ...starting]);
      try {
        await session?.ping(signal);
        this.#awaitedLogin = undefined;
        return;
      } catch (cause) {
        if (this.#retireIfGone(session as McpSession, cause) && !resent) continue;
        if (await this.#needsLogin(cause)) throw this.#loginError(cause);
        throw new Error(`${what} does not answer: ${reasonOf(cause)}.`);
      }
    }
  };

  /** Until the next `open`, calls fail rather than start the server again. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#current = undefined;
    await Promise.all([...this.#sessions].map((session) => session.close()));
  }

  async #sessionForCall(): Promise<McpSession> {
    if (this.#closed) throw this.#notRun("the connection has been closed");
    try {
      return await this.open();
    } catch (cause) {
      if (!this.#closed) this.#config.warn(messageOf(cause));
      throw this.#notRun("the server is unavailable", cause);
    }
  }

  #retireIfGone(session: McpSession, error: unknown): boolean {
    if (!(error instanceof Disconnected)) return false;
    this.#drop(session);
    void session.retire();
    return true;
  }

  async #needsLogin(error: unknown): Promise<boolean> {
    if (!(error instanceof NotAccepted && error.cause instanceof UnauthorizedError)) return false;
    this.#awaitedLogin = { token: await this.#token() };
    return true;
  }

  async #token(): Promise<string | undefined> {
    return "url" in this.#config ? (await this.#config.authProvider?.tokens())?.access_token : undefined;
  }

  #loginError(cause?: unknown): TroupeError {
    const advice = "Its `authProvider` has been given the address. Finish with the MCP SDK's auth(), and try again";
    return new TroupeError("MCP_UNAVAILABLE", `${this.#config.what} needs somebody to log in. ${advice}.`, { cause });
  }

  #drop(session: McpSession): void {
    if (this.#current?.session === session) this.#current = undefined;
  }

  #notRun(reason: string, cause?: unknown): TroupeError {
    return new TroupeError("TOOL_FAILED", `${this.#config.what} did not run the call: ${reason}.`, { cause });
  }
}
