import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { DefaultChatTransport, readUIMessageStream } from "ai";
import express from "express";
// #region hono
import { Hono } from "hono";
import { agent, createRuntime, memoryStore } from "troupe";
import { createApp } from "troupe/server";
import { scriptedModel } from "troupe/testing";

const desk = agent({ name: "desk", model: scriptedModel(() => "Order 7 is on its way.") });
const authenticate = () => ({ userId: "customer-1" }); // yours reads the request's cookie or token

const runtime = await createRuntime({ agents: [desk], store: memoryStore() });
const troupe = createApp(runtime, { authenticate });
const app = new Hono().route("/agents", troupe);
// In the browser: useChat({ transport: new DefaultChatTransport({ api: "/agents/v1/ui/desk" }) })
// #endregion

// #region express
const server = express().use("/agents", getRequestListener(troupe.fetch)).listen(0, "127.0.0.1");
// #endregion

// #region next
// app/agents/[...path]/route.ts
const shared = globalThis as { troupe?: Promise<Hono> };

async function handler(request: Request): Promise<Response> {
  shared.troupe ??= createRuntime({ agents: [desk], store: memoryStore() }).then((started) =>
    new Hono().route("/agents", createApp(started, { authenticate })),
  );
  return (await shared.troupe).fetch(request);
}

export { handler as DELETE, handler as GET, handler as POST };

// #endregion

await once(server, "listening");
const api = `http://127.0.0.1:${(server.address() as AddressInfo).port}/agents/v1/ui/desk`;
const stream = await new DefaultChatTransport({ api }).sendMessages({
  chatId: "chat-1",
  messages: [{ id: "m1", role: "user", parts: [{ type: "text", text: "Where is order 7?" }] }],
  trigger: "submit-message",
  messageId: undefined,
  abortSignal: undefined,
});
for await (const { parts } of readUIMessageStream({ stream, terminateOnError: true })) console.log(parts.at(-1));
console.log(await (await app.request(`${api}/chat-1`)).json());
console.log((await handler(new Request(`${api}/chat-1`))).status);

server.close().closeAllConnections();
await runtime.close();
