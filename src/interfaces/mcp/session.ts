import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import type { RequestOptions } from "@modelcontextprotocol/sdk/shared/protocol.js";
import {
  type CallToolRequest,
  LATEST_PROTOCOL_VERSION,
  type McpError,
  ToolListChangedNotificationSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";
import { Serial } from "../../../actors/index.ts";
import { messageOf, TroupeError } from "../../../machines/error.ts";
import libraries from "../../base/libraries.cts";
import { Disconnected } from "./failure.ts";
import { McpHttpTransport } from "./http.ts";
import type { McpConfig } from "./options.ts";
import { replySchema, type ToolReply } from "./reply.ts";
import { stdioTransport } from "./stdio.ts";
import type { McpTransport } from "./transport.ts";

/** Tools are read one by one later, so that a malformed one does not cost the others. */
const pageSchema = z.object({ tools: z.array(z.unknown()), nextCursor: z.string().nullish() });

/** A server that has not answered a ping by then is asked for its tools instead. */
const PING_TIMEOUT_MS = 500;

interface SessionListener {
  onTools(listed: readonly unknown[]): void;
  onClosed(): void;
}

/** One connection, from handshake to close. It is never reopened. */
export class McpSession {
  readonly #config: McpConfig;
  readonly #listener: SessionListener;
  readonly #transport: McpTransport;
  readonly #client = new Client({ name: "troupe", version: libraries.manifest().version });
  readonly #calls = new Set<Promise<unknown>>();
  readonly #listings = new Serial();
  #relistQueued = false;
  #onCall: (() => void) | undefined;
  #opened = false;
  #ended = false;

  constructor(config: McpConfig, listener: SessionListener) {
    this.#config = config;
    this.#listener = listener;
    this.#transport = "url" in config ? new McpHttpTransport(config) : stdioTransport(config);
    this.#client.onclose = () => {
      if (this.#opened && !this.#ended) config.warn(`${config.what} stopped.${this.exitReason}`);
      this.#ended = true;
      listener.onClosed();
    };
  }

  get exitReason(): string {
    return this.#transport.exitReason ?? "";
  }

  /** Shakes hands and lists the tools. If either fails, nothing is left running. */
  async open(): Promise<void> {
    const opening = this.#listings.run(() => this.#initialize().then(() => this.#list()));
    this.#client.setNotificationHandler(ToolListChangedNotificationSchema, () => this.#relist());
    try {
      await opening;
      this.#opened = true;
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  /** Not the SDK's `callTool`: that checks output schemas for the last page of tools only, and throws results away. */
  async call(params: CallToolRequest["params"], options: RequestOptions): Promise<ToolReply> {
    if (this.#ended) throw new Disconnected();
    const call = this.#client.request({ method: "tools/call", params }, replySchema, options);
    this.#calls.add(call);
    this.#onCall?.();
    try {
      return await call;
    } finally {
      this.#calls.delete(call);
    }
  }

  /** Throws unless the server is there. One that is at work on a call may have no time for a ping. */
  async ping(signal: AbortSignal): Promise<void> {
    if (this.#ended) throw new Disconnected();
    if (this.#calls.size > 0) return;
    // Hand-written servers often lack ping, but every server can list its tools.
    const pinging = this.#client
      .request({ method: "ping" }, z.unknown(), { timeout: PING_TIMEOUT_MS })
      .catch(() => this.#client.request({ method: "tools/list" }, z.unknown(), { signal }));
    await Promise.race([pinging, new Promise<void>((resolve) => (this.#onCall = resolve))]);
  }

  /** Closes once its calls are over. Cutting them off would leave their outcome unknown, even if the server refuses them. */
  async retire(): Promise<void> {
    this.#ended = true;
    await Promise.allSettled(this.#calls);
    await this.close();
  }

  close(): Promise<void> {
    this.#ended = true;
    return this.#transport.close();
  }

  /** The SDK's timeout covers the handshake's request, and not the notification that follows it. */
  #initialize(): Promise<void> {
    const timeout = this.#config.connectTimeoutMs;
    return new Promise((resolve, reject) => {
      const timer = setTimeout(reject, timeout, new Error(`no handshake within connectTimeoutMs (${timeout})`));
      this.#client
        .connect(this.#transport, { timeout })
        .then(resolve, (error) => reject(revisionFault(error, this.#config.what) ?? error))
        .finally(() => clearTimeout(timer));
    });
  }

  /** One listing at a time, so that an old list never lands on a newer one. */
  #relist(): void {
    if (this.#relistQueued) return;
    this.#relistQueued = true;
    this.#listings
      .run(() => {
        this.#relistQueued = false;
        return this.#list();
      })
      .catch((error) => {
        const { what, warn } = this.#config;
        if (!this.#ended) warn(`${what} changed its tools, but the old list stays in use: ${messageOf(error)}.`);
      });
  }

  async #list(): Promise<void> {
    const { maxPages, connectTimeoutMs: timeout } = this.#config;
    const pages: unknown[][] = [];
    const cursors = new Set<string>();
    let cursor: string | undefined;
    let more = Boolean(this.#client.getServerCapabilities()?.tools);
    while (more) {
      if (pages.length === maxPages) throw new Error(`its list of tools goes on past maxPages (${maxPages})`);
      const page = await this.#client.request({ method: "tools/list", params: { cursor } }, pageSchema, { timeout });
      pages.push(page.tools);
      cursor = page.nextCursor ?? "";
      // Some servers give the last page's cursor again, in place of none.
      more = cursor !== "" && !cursors.has(cursor);
      cursors.add(cursor);
    }
    if (!this.#ended) this.#listener.onTools(pages.flat());
  }
}

/** From revision 2026-07-28 on there is no handshake, and servers refuse one in several ways. */
function revisionFault(cause: unknown, what: string): TroupeError | undefined {
  const text = `${messageOf(cause)} ${JSON.stringify((cause as McpError).data)}`;
  const newer = new Set(text.match(/\b20\d\d-\d\d-\d\d\b/g)?.filter((date) => date > LATEST_PROTOCOL_VERSION));
  const isNamed = newer.size > 0 && /protocol.?version|revision|supported/i.test(text);
  // Unsupported protocol version, and method not found.
  if (!isNamed && !/-32022|-32601/.test(text)) return undefined;
  const finding = isNamed
    ? `speaks only a newer revision of the protocol (${[...newer].join(", ")})`
    : "refuses the handshake, as servers do that speak only a newer revision of the protocol";
  const advice = `Troupe speaks ${LATEST_PROTOCOL_VERSION} and earlier: have the server accept one of those too`;
  return new TroupeError("MCP_UNAVAILABLE", `${what} ${finding}. ${advice}.`, { cause });
}
