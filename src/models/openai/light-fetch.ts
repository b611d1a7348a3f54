import http, { type IncomingMessage } from "node:http";
import https from "node:https";

/** How much of an error's body is read. */
const MAX_ERROR_BYTES = 64 * 1024;

/** The part of `Response` that the openai client and this folder read. A real `Response` is one too. */
export interface LightResponse {
  readonly ok: boolean;
  readonly status: number;
  readonly headers: { get(name: string): string | null; entries(): Iterable<[string, unknown]> };
  readonly body: AsyncIterable<Uint8Array> | null;
  /** Called only for the body of an error. */
  text(): Promise<string>;
}

/**
 * A `fetch` without Web Streams, which cost more than the rest of a model call together.
 * It uses Node's global agents, which keep connections alive and carry the process's proxy settings.
 */
export function lightFetch(url: string, init: RequestInit): Promise<LightResponse> {
  return new Promise((resolve, reject) => {
    const options = { method: init.method, headers: Object.fromEntries(init.headers as Headers) };
    const request = (url.startsWith("https:") ? https : http).request(url, options, (message) => {
      resolve(toResponse(message));
    });
    // Each request has a signal of its own, so the listener goes when the request does.
    init.signal?.addEventListener("abort", () => request.destroy(new Error("The request was aborted")));
    request.on("error", reject).end(init.body);
  });
}

function toResponse(message: IncomingMessage): LightResponse {
  const { statusCode: status = 0, headers } = message;
  return {
    ok: status >= 200 && status < 300,
    status,
    headers: { get: (name) => headers[name]?.toString() ?? null, entries: () => Object.entries(headers) },
    body: message,
    async text(): Promise<string> {
      let bytes = Buffer.alloc(0);
      for await (const chunk of message) {
        bytes = Buffer.concat([bytes, chunk]);
        if (bytes.length > MAX_ERROR_BYTES) break;
      }
      return bytes.toString();
    },
  };
}
