// A shop with a chat page, and Studio for its manager: npx tsx examples/chat/shop.ts
import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { serve } from "@hono/node-server";
import { build } from "esbuild";
import { Hono } from "hono";
import { agent, createRuntime, memoryStore, tool } from "troupe";
import { createApp } from "troupe/server";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const inputSchema = z.object({ order: z.number() });
const lookUp = tool({
  name: "look_up",
  description: "Look an order up.",
  effect: "read",
  inputSchema,
  execute: () => setTimeout(3000, { total: 40 }),
});
const refund = tool({
  name: "refund",
  description: "Refund an order.",
  needsApproval: true,
  inputSchema,
  execute: () => ({ refunded: 40 }),
});
const model = scriptedModel(({ messages }) => {
  const last = messages.at(-1);
  if (last?.role !== "tool") return { text: "Let me look.", toolCalls: [{ name: "look_up", args: { order: 7 } }] };
  if (last.name === "look_up") return { toolCalls: [{ name: "refund", args: { order: 7 } }] };
  return last.isError ? "I am sorry: that was declined." : "Order 7 is refunded.";
});
const desk = agent({ name: "desk", model, tools: [lookUp, refund] });
const runtime = await createRuntime({ agents: [desk], store: memoryStore() });

const { outputFiles } = await build({
  entryPoints: [fileURLToPath(new URL("page.tsx", import.meta.url))],
  bundle: true,
  minify: true,
  format: "esm",
  write: false,
});

// Every visitor is the same customer here. A real shop would read its own session cookie.
const token = randomUUID();
const app = new Hono()
  .get("/", (c) => c.html('<!doctype html><title>Shop</title><body><script type="module" src="/page.js"></script>'))
  .get("/page.js", (c) => c.body(outputFiles[0].text, 200, { "content-type": "text/javascript" }))
  .route("/agents", createApp(runtime, { token, authenticate: () => ({ userId: "customer-1" }) }));

serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 }, ({ port }) => {
  const url = `http://127.0.0.1:${port}`;
  console.log(`Customer: ${url}/\nManager:  ${url}/agents/studio#token=${token}`);
});
