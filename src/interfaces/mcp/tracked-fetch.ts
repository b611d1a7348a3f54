import type { FetchLike } from "@modelcontextprotocol/sdk/shared/transport.js";
import { ErrorCode, type JSONRPCMessage, type RequestId } from "@modelcontextprotocol/sdk/types.js";
import { createParser } from "eventsource-parser";
import { onAbort } from "../../base/waiting.ts";
import { pollOnce } from "./transport.ts";

/** A `fetch` that does two things the SDK omits: it fails a request whose stream breaks, and aborts a cancelled one. */
export function trackedFetch(): FetchLike {
  const underWay = new Map<unknown, AbortController>();
  return async (url, init) => {
    if (typeof init?.body !== "string" || !init.signal) return fetch(url, init);
    const { id, method, params } = JSON.parse(init.body);
    if (method === "notifications/cancelled")
      return fetch(url, init).finally(() => underWay.get(params.requestId)?.abort());
    if (id === undefined || method === undefined) return fetch(url, init);

    init.signal.throwIfAborted();
    const controller = new AbortController();
    const unlisten = onAbort(init.signal, () => controller.abort());
    underWay.set(id, controller);
    const forget = (): void => {
      unlisten();
      underWay.delete(id);
    };
    let streaming = false;
    try {
      // A request written to a kept socket that the server has closed would count as possibly done. This lets fetch
      // hear of such a close first.
      await pollOnce();
      const response = await fetch(url, { ...init, signal: controller.signal });
      if (!response.body) return response;
      // Read here, while it can still be aborted.
      if (!response.ok || !response.headers.get("content-type")?.startsWith("text/event-stream"))
        return new Response(await response.arrayBuffer(), response);
      streaming = true;
      return new Response(endingInAnswer(response.body, id, forget), response);
    } finally {
      if (!streaming) forget();
    }
  };
}

/** Ends the stream with an error for request `id`, which the SDK ignores if the request has had its answer. */
function endingInAnswer(body: ReadableStream<Uint8Array>, id: RequestId, onEnd: () => void): ReadableStream {
  const error = { code: ErrorCode.ConnectionClosed, message: "The stream ended without a result" };
  const answer: JSONRPCMessage = { jsonrpc: "2.0", id, error };
  // A server that numbers its events may hang up on purpose. The SDK then asks it for the rest.
  let resumable = false;
  const parser = createParser({ onEvent: (event) => (resumable ||= Boolean(event.id)) });
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  return new ReadableStream<string>({
    async pull(stream) {
      const { value } = await reader.read().catch(() => ({ value: undefined }));
      if (value !== undefined) {
        parser.feed(value);
        return stream.enqueue(value);
      }
      onEnd();
      if (!resumable) stream.enqueue(`\n\ndata: ${JSON.stringify(answer)}\n\n`);
      stream.close();
    },
  }).pipeThrough(new TextEncoderStream());
}
