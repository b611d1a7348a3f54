import { agent, createRuntime, memoryStore, tool } from "troupe";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { mockOpenAI } from "./support/mock-openai.ts";

afterEach(() => vi.unstubAllEnvs());

test("an agent on a model string calls its tool through the server that the environment names", async () => {
  const lookUp = tool({ name: "look_up", description: "Find it.", inputSchema: z.object({}), execute: () => "Lost." });
  const desk = agent({ name: "desk", model: "openai/vendor/m", tools: [lookUp] });
  const { baseURL, requests } = await mockOpenAI([{ toolCalls: [{ name: "look_up" }] }, "It was lost."]);
  vi.stubEnv("OPENAI_BASE_URL", baseURL);
  vi.stubEnv("OPENAI_API_KEY", "from-the-environment");
  const runtime = await createRuntime({ agents: [desk], store: memoryStore() });
  onTestFinished(() => runtime.close());

  expect(await runtime.run(desk, "Where is order 7?")).toMatchObject({
    status: "SUCCEEDED",
    output: "It was lost.",
    usage: { inputTokens: 20, outputTokens: 10 },
  });
  expect(requests[1].headers.authorization).toBe("Bearer from-the-environment");
  expect(requests[1].body.model).toBe("vendor/m");
  expect(requests[1].body.messages.at(-1)).toEqual({ role: "tool", tool_call_id: "call_1_1", content: "Lost." });
});

test.each([
  ["gpt-5", 'not of the form "provider/name"'],
  ["openai/", 'not of the form "provider/name"'],
  ["acme/m", 'unknown provider "acme"'],
  ["constructor/m", 'unknown provider "constructor"'],
  [{ id: "m" }, "must be a Model"],
])("the model %j is refused when the agent is defined", (model, why) => {
  expect(() => agent({ name: "desk", model })).toThrow(
    expect.objectContaining({ code: "INVALID_DEFINITION", message: expect.stringContaining(why) }),
  );
});
