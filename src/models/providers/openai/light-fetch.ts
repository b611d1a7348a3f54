import type { IncomingHttpHeaders } from "node:http";
import { pipeline, type Readable } from "node:stream";
import { urlToHttpOptions } from "node:url";

/** How much of an error's body is read. */
const MAX_ERROR_CHARS = 64 * 1024;

/** The part of `RequestInit` that the client sends. */
export interface LightRequest {
  readonly headers: Record<string, string>;
  readonly body: string;
  readonly signal: AbortSignal;
}

/** The part of `Response` that the client and the transport read. */
class LightResponse {
  readonly status: number;
  readonly ok: boolean;
  readonly headers: Pick<Headers, "get">;
  readonly body: AsyncIterable<Uint8Array>;

  constructor(status: number, headers: IncomingHttpHeaders, body: Readable) {
    this.status = status;
    this.ok = status < 300;
    this.headers = new LightHeaders(headers);
    // An error of either stream reaches whoever reads the last one.
    this.body =
      headers["content-encoding"] === "gzip"
        ? pipeline(body, process.getBuiltinModule("node:zlib").createGunzip(), () => {})
        : body;
  }

  /** The client asks for this only when the status is an error's. */
  async text(): Promise<string> {
    let text = "";
    for await (const piece of (this.body as Readable).setEncoding("utf8")) {
      text += piece;
      if (text.length > MAX_ERROR_CHARS) break;
    }
    return text;
  }
}

class LightHeaders {
  readonly #headers: IncomingHttpHeaders;

  constructor(headers: IncomingHttpHeaders) {
    this.#headers = headers;
  }

  get(name: string): string | null {
    return this.#headers[name]?.toString() ?? null;
  }

  entries(): [string, unknown][] {
    return Object.entries(this.#headers);
  }
}

export type LightFetch = (request: LightRequest) => Promise<LightResponse>;

/**
 * A `fetch` that posts to one address. It has no Web Streams, which cost more than the rest of a model call together,
 * and no time limit of its own, where Node's gives up after five minutes.
 */
export function lightFetchOf(address: string): LightFetch {
  const url = new URL(address);
  return mayHaveProxy(url) ? proxiedFetchOf(url) : directFetchOf(url);
}

/** To a proxy, "localhost" is the proxy's own machine. */
function mayHaveProxy({ protocol, hostname }: URL): boolean {
  const variables = protocol === "https:" ? ["https_proxy", "http_proxy"] : ["http_proxy"];
  const isSet = variables.some((name) => process.env[name] || process.env[name.toUpperCase()]);
  return isSet && (protocol === "https:" || hostname !== "localhost");
}

/** Node's global agents keep connections alive, and take no time to load. */
function directFetchOf(url: URL): LightFetch {
  const target = { ...urlToHttpOptions(url) };
  // An import would read each of the module's exports, and so load its WebSocket too.
  const http = process.getBuiltinModule(
    url.protocol === "https:" ? "node:https" : "node:http",
  ) as typeof import("node:http");
  return ({ headers, body, signal }) =>
    new Promise((resolve, reject) => {
      const request = http.request({ method: "POST", headers, ...target }, (message) =>
        resolve(new LightResponse(message.statusCode ?? 0, message.headers, message)),
      );
      // Each request has a signal of its own, so the listener goes when the request does.
      signal.addEventListener("abort", () => request.destroy(new Error("The request was aborted")));
      request.on("error", reject).end(body);
    });
}

/** undici reads the variables, `NO_PROXY` among them. */
function proxiedFetchOf(url: URL): LightFetch {
  const loading = import("undici");
  let dispatcher: import("undici").Dispatcher | undefined;
  return async ({ headers, body, signal }) => {
    const { EnvHttpProxyAgent, request } = await loading;
    dispatcher ??= new EnvHttpProxyAgent();
    const options = { method: "POST", headers, body, signal, dispatcher, headersTimeout: 0, bodyTimeout: 0 } as const;
    const response = await request(url, options);
    return new LightResponse(response.statusCode, response.headers, response.body);
  };
}
