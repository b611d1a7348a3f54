import { globalAgent } from "node:https";
import { agent, openai } from "troupe";
import { expect, onTestFinished, test } from "vitest";
import { certificate } from "../support/certificate.ts";
import { mockOpenAI } from "../support/mock-openai.ts";
import { start } from "../support/world.ts";

test("a provider is sent nothing over HTTPS until its certificate is trusted, and then one connection serves", async () => {
  const tls = certificate();
  const mock = await mockOpenAI("Hello.", tls);
  const desk = agent({ name: "desk", model: openai("m", { baseURL: mock.baseURL, apiKey: "key" }) });
  const runtime = await start({ agents: [desk], modelRetries: 0 });
  expect((await runtime.run(desk, "Hi")).error.message).toMatch(/certificate/);
  expect(mock.requests).toEqual([]);

  globalAgent.options.ca = tls.cert;
  onTestFinished(() => void delete globalAgent.options.ca);
  mock.connections = 0;
  for (const input of ["One", "Two"]) expect((await runtime.run(desk, input)).output).toBe("Hello.");
  expect(mock.connections).toBe(1);
});
