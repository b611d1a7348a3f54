import { once } from "node:events";
import { getRequestListener } from "@hono/node-server";
import express from "express";
import { agent } from "troupe";
import { createApp } from "troupe/server";
import { scriptedModel } from "troupe/testing";
import { expect, onTestFinished, test } from "vitest";
import { start } from "../support/world.ts";

async function mountedAfter(middleware) {
  const desk = agent({ name: "desk", model: scriptedModel([({ messages }) => messages.at(-1).content]) });
  const app = createApp(await start({ agents: [desk] }), { token: "secret" });
  const server = express().use(middleware).use("/agents", getRequestListener(app.fetch)).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}/agents`;
  const ask = (content) =>
    fetch(`${url}/v1/chat/completions`, {
      method: "POST",
      headers: { authorization: "Bearer secret", "content-type": "application/json" },
      body: JSON.stringify({ model: "desk", messages: [{ role: "user", content }] }),
    });
  return { url, ask };
}

test.for(["json", "text", "raw"])("the server works after express.%s()", async (parser) => {
  const { ask } = await mountedAfter(express[parser]({ type: "*/*" }));
  expect(await (await ask("Café")).json()).toMatchObject({ choices: [{ message: { content: "Café" } }] });
});

test("middleware that drops the body is named as the cause", async () => {
  const { ask } = await mountedAfter((request, _, next) => request.resume().on("end", next));
  const reply = await ask("Hi");
  expect([reply.status, await reply.text()]).toEqual([400, expect.stringContaining("mount Troupe before")]);
});

test("Studio's address stays inside the prefix", async () => {
  const { url } = await mountedAfter(express.json());
  expect((await fetch(url)).url).toBe(`${url}/studio`);
});
