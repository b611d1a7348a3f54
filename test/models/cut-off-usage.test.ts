import { agent } from "troupe";
import { expect, test, vi } from "vitest";
import { words } from "../support/context.ts";
import { start } from "../support/world.ts";

async function stalling() {
  const generate = vi.fn((_, { onText }) => new Promise(() => onText(words(20))));
  const desk = agent({ name: "desk", model: { id: "slow", generate } });
  const runtime = await start({ agents: [desk], models: { slow: { prices: { input: 1000, output: 1000 } } } });
  return { runtime, generate };
}

const estimate = { inputTokens: 104, outputTokens: 24, costUsd: 0.128, modelCalls: 1, estimatedCalls: 1 };

test("a run that times out counts the call that was cut off", async () => {
  const { runtime } = await stalling();
  const run = await runtime.run("desk", words(100), { timeoutMs: 300 });
  expect(run).toMatchObject({ error: { code: "RUN_TIMEOUT" }, usage: estimate });
});

test("so does one that is cancelled, and once", async () => {
  const { runtime, generate } = await stalling();
  const { id } = await runtime.spawn("desk", words(100));
  await vi.waitFor(() => expect(generate).toHaveBeenCalled());
  await Promise.all([runtime.cancel(id), runtime.cancel(id)]);
  expect(await runtime.get(id)).toMatchObject({ status: "CANCELLED", usage: estimate });
});
