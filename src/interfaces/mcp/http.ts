import { setTimeout as sleep } from "node:timers/promises";
import { SSEClientTransport, SseError } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport, StreamableHTTPError } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { isInitializeRequest, isJSONRPCRequest, type JSONRPCMessage } from "@modelcontextprotocol/sdk/types.js";
import { messageOf } from "../../../machines/error.ts";
import { Disconnected, NotAccepted } from "./failure.ts";
import { markResponse, unmarkOutgoing } from "./long-integers.ts";
import { type HttpConfig, resolveHeaders } from "./options.ts";
import { trackedFetch } from "./tracked-fetch.ts";
import type { McpTransport } from "./transport.ts";

/** The protocol says 404 for a session that the server does not know. Many servers say 400. */
const SESSION_GONE: ReadonlySet<unknown> = new Set([400, 404]);

/** What a server on the older HTTP+SSE transport answers when a handshake is posted to its stream. */
const NOT_STREAMABLE: ReadonlySet<unknown> = new Set([400, 404, 405]);

/** A request that is being sent. `status` is absent until it leaves, and 0 while it is out. */
interface Outgoing {
  status?: number;
}

/** Streamable HTTP, or else the older HTTP+SSE. */
export class McpHttpTransport implements McpTransport {
  onclose?: () => void;
  onmessage?: (message: JSONRPCMessage) => void;
  readonly #config: HttpConfig;
  readonly #url: URL;
  readonly #trackedFetch = trackedFetch();
  /** By id. One that is cancelled is taken out. */
  readonly #outgoing = new Map<unknown, Outgoing>();
  /** The requests that were last refused with 401. */
  readonly #unauthorized = new Set<unknown>();
  #transport: StreamableHTTPClientTransport | SSEClientTransport;
  #closing: Promise<void> | undefined;

  constructor(config: HttpConfig) {
    this.#config = config;
    this.#url = new URL(config.url);
    this.#transport = this.#make(StreamableHTTPClientTransport);
  }

  start(): Promise<void> {
    return this.#transport.start();
  }

  setProtocolVersion(version: string): void {
    this.#transport.setProtocolVersion(version);
  }

  async send(message: JSONRPCMessage): Promise<void> {
    if (!isJSONRPCRequest(message)) {
      if ("method" in message && message.method === "notifications/cancelled")
        this.#outgoing.delete(message.params?.requestId);
      return this.#transport.send(message);
    }
    const request: Outgoing = {};
    this.#outgoing.set(message.id, request);
    try {
      await this.#transport.send(message).catch((error) => {
        if (NOT_STREAMABLE.has(request.status) && isInitializeRequest(message)) return this.#fallBack(message, error);
        // The SDK gives up at a 401 that comes just after another request has renewed the token.
        const mayBeStale = this.#config.authProvider && error instanceof StreamableHTTPError && error.code === 401;
        return mayBeStale ? this.#transport.send(message) : Promise.reject(error);
      });
    } catch (error) {
      throw this.#explain(error, request, isInitializeRequest(message));
    } finally {
      this.#outgoing.delete(message.id);
    }
  }

  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    const transport = this.#transport;
    if (transport instanceof StreamableHTTPClientTransport) {
      // Ending the session is a courtesy, which a server that is down or slow goes without.
      const grace = Promise.race([transport.terminateSession(), sleep(this.#config.closeGraceMs, 0, { ref: false })]);
      await grace.catch(() => {});
    }
    await transport.close();
    this.onclose?.();
  }

  #make<Made extends Transport>(Kind: new (url: URL, options: object) => Made): Made {
    const transport = new Kind(this.#url, { authProvider: this.#config.authProvider, fetch: this.#fetch });
    transport.onmessage = (message) => this.onmessage?.(message);
    return transport;
  }

  /** If there is no stream either, the first refusal is the one that says what is wrong. */
  async #fallBack(handshake: JSONRPCMessage, refusal: unknown): Promise<void> {
    if (this.#closing) throw refusal;
    const older = this.#make(SSEClientTransport);
    this.#transport = older;
    await older.start().catch((error) => {
      throw error instanceof SseError && error.code !== 401 && error.code !== 403 ? refusal : error;
    });
    // The stream is the session. Left alone, it would reopen as a new one that has had no handshake.
    older.onerror = (error) => {
      if (error instanceof SseError) queueMicrotask(() => void this.close());
    };
    await older.send(handshake);
  }

  #explain(error: unknown, { status }: Outgoing, isHandshake: boolean): unknown {
    const hasSession = this.#transport instanceof SSEClientTransport || this.#transport.sessionId;
    if (hasSession && !isHandshake && SESSION_GONE.has(status)) return new Disconnected(messageOf(error));
    const wasRefused = status === undefined || Math.floor(status / 100) === 4;
    return wasRefused && !(error instanceof StreamableHTTPError) ? new NotAccepted(error) : error;
  }

  /** The SDK also calls the authorization server through this, so only the MCP server's origin gets our headers. */
  readonly #fetch = async (url: string | URL, init: RequestInit = {}): Promise<Response> => {
    const headers = new Headers(init.headers);
    if (new URL(url).origin === this.#url.origin)
      for (const [name, value] of Object.entries(await resolveHeaders(this.#config))) headers.set(name, value);
    const isMessage = typeof init.body === "string" && headers.get("content-type") === "application/json";
    const { id, method } = isMessage ? JSON.parse(init.body as string) : ({} as Record<string, unknown>);
    const request: Outgoing | undefined = method === undefined || id === undefined ? {} : this.#outgoing.get(id);
    if (!request) throw new Error("The request was cancelled while it waited for its credentials");

    request.status = 0;
    const isStreamable = isMessage && this.#transport instanceof StreamableHTTPClientTransport;
    const body = isMessage ? unmarkOutgoing(init.body as string) : init.body;
    const response = await (isStreamable ? this.#trackedFetch : fetch)(url, { ...init, headers, body });
    request.status = response.status;
    // On HTTP+SSE, the SDK would fetch new tokens for ever.
    if (this.#transport instanceof SSEClientTransport) {
      const key = `${url} ${init.body}`;
      if (this.#unauthorized.delete(key) && response.status === 401) throw new Error("HTTP 401, with a new token too");
      if (response.status === 401) this.#unauthorized.add(key);
    }
    return markResponse(response);
  };
}
