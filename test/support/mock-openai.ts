import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/**
 * A Chat Completions server on loopback, closed when the test ends. With a key and certificate, it speaks HTTPS.
 *
 * `replies` is a list, played in order with the last one repeated, or a single reply. A reply is
 *   "text" or { text, toolCalls: [{ name, args, id }] }   plain or streamed, as the request asks
 *   { status, headers, body }                             exactly this response
 *   { chunks, end }      exactly these events, then "done" (default), "close", "reset" or "hang"
 *   (body, response) => reply                             or nothing, to answer by hand or never
 */
export async function mockOpenAI(replies, tls?) {
  const script = [replies].flat();
  const mock = { baseURL: "", requests: [], connections: 0 };

  const create = tls ? (handle) => createSecureServer(tls, handle) : createServer;
  const server = create(async (request, response) => {
    const body = await json(request);
    const turn = mock.requests.push({ url: request.url, headers: request.headers, body });
    const scripted = script[Math.min(turn, script.length) - 1];
    const reply = typeof scripted === "function" ? await scripted(body, response) : scripted;
    if (reply === undefined) return;
    const isRaw = reply.chunks || reply.body !== undefined;
    respond(response, isRaw ? reply : completion(typeof reply === "string" ? { text: reply } : reply, body, turn));
  });
  server.on("connection", () => mock.connections++);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());

  mock.baseURL = `${tls ? "https" : "http"}://127.0.0.1:${server.address().port}/v1`;
  return mock;
}

export const chunk = (delta, finish_reason = null) => ({ choices: [{ index: 0, delta, finish_reason }] });

export const event = (data) => `data: ${JSON.stringify(data)}\n\n`;

function completion({ text = "", toolCalls }, { stream }, turn) {
  const tool_calls = toolCalls?.map(({ name, args = {}, id }, index) => ({
    index,
    id: id ?? `call_${turn}_${index + 1}`,
    type: "function",
    function: { name, arguments: JSON.stringify(args) },
  }));
  const finish_reason = tool_calls ? "tool_calls" : "stop";
  const usage = { prompt_tokens: 10, completion_tokens: 5, total_tokens: 15 };
  if (!stream) {
    return { body: { choices: [{ message: { role: "assistant", content: text, tool_calls }, finish_reason }], usage } };
  }
  const words = text.split(/(?<= )/).map((content) => chunk({ content }));
  return { chunks: [...words, chunk({ tool_calls }, finish_reason), { choices: [], usage }] };
}

function respond(response, { status = 200, headers, body, chunks, end = "done" }) {
  response.writeHead(status, { "content-type": chunks ? "text/event-stream" : "application/json", ...headers });
  if (!chunks) return response.end(typeof body === "string" ? body : JSON.stringify(body));
  response.write(chunks.map(event).join(""), () => {
    if (end === "reset") response.destroy();
    else if (end !== "hang") response.end(end === "done" ? "data: [DONE]\n\n" : "");
  });
}
