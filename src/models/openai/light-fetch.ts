import type { IncomingMessage } from "node:http";
import { urlToHttpOptions } from "node:url";

/** The part of `RequestInit` that this folder sends. */
export interface LightRequest {
  readonly method: string;
  readonly headers: Record<string, string>;
  readonly body: string;
  readonly signal: AbortSignal;
}

/** The part of `Response` that this folder reads. A real `Response` is one too. */
export interface LightResponse {
  readonly status: number;
  readonly headers: Pick<Headers, "get">;
  readonly body: AsyncIterable<Uint8Array> | null;
}

export type LightFetch = (request: LightRequest) => Promise<LightResponse>;

/**
 * A `fetch` for one address, without Web Streams, which cost more than the rest of a model call together.
 * It uses Node's global agents, which keep connections alive and carry the process's proxy settings.
 */
export function lightFetchOf(url: string): LightFetch {
  const target = { ...urlToHttpOptions(new URL(url)) };
  // An import would read each of the module's exports, and so load all of Node's own fetch for its WebSocket.
  const client = process.getBuiltinModule(
    target.protocol === "https:" ? "node:https" : "node:http",
  ) as typeof import("node:http");
  return ({ method, headers, body, signal }) =>
    new Promise((resolve, reject) => {
      const request = client.request({ method, headers, ...target }, (message) => resolve(toResponse(message)));
      // Each request has a signal of its own, so the listener goes when the request does.
      signal.addEventListener("abort", () => request.destroy(new Error("The request was aborted")));
      request.on("error", reject).end(body);
    });
}

function toResponse(message: IncomingMessage): LightResponse {
  const { statusCode: status = 0, headers } = message;
  return { status, headers: { get: (name) => headers[name]?.toString() ?? null }, body: message };
}
