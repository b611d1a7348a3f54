import { agent, createRuntime, memoryStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

// #region tools
const sendLabel = tool({
  name: "send_label",
  description: "Post a return label.",
  needsInput: z.object({ address: z.string() }),
  expiresAfterMs: 7 * 86_400_000,
  execute: (_, { userInput }) => `A label is on its way to ${userInput.address}.`,
});

const inspectItem = tool({
  name: "inspect_item",
  description: "Have the warehouse look at a returned item.",
  inputSchema: z.object({ order: z.string() }),
  external: true,
});
// #endregion

const calls = [{ name: "send_label" }, { name: "inspect_item", args: { order: "7" } }];
const desk = agent({
  name: "desk",
  model: scriptedModel([{ toolCalls: calls }, "All done."]),
  tools: [sendLabel, inspectItem],
});
const runtime = await createRuntime({ agents: [desk], store: memoryStore() });

// #region answer
const paused = await runtime.run(desk, "I want to return order 7", {
  onPending: ({ kind }) => (kind === "input" ? { values: { address: "1 Main Street" } } : undefined),
});

// The inspection was left open. Any process may answer it, at any time.
const answers = Object.fromEntries(paused.pending.map(({ id }) => [id, { result: "Undamaged" }]));
console.log((await runtime.resume(paused.id, answers)).output);
// #endregion
await runtime.close();
