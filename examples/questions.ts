import { agent, createRuntime, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

// #region tools
const sendLabel = tool({
  name: "send_label",
  needsInput: z.object({ address: z.string() }),
  execute: (_, { userInput }) => `A label is on its way to ${userInput.address}.`,
});
const inspectItem = tool({ name: "inspect_item", inputSchema: z.object({ order: z.string() }), external: true });
// #endregion

const toolCalls = [{ name: "send_label" }, { name: "inspect_item", args: { order: "7" } }];
const model = scriptedModel([{ toolCalls }, "All done."]);
const desk = agent({ name: "desk", model, tools: [sendLabel, inspectItem] });

const runtime = await createRuntime({ agents: [desk] });
const run = await runtime.run(desk, "I want to return order 7", {
  onPending: ({ kind }) => (kind === "input" ? { values: { address: "1 Main Street" } } : { result: "Undamaged" }),
});
console.log(run.output); // All done.
