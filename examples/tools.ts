import { agent, createRuntime, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const checkStock = tool({
  name: "check_stock",
  description: "Count an item in the warehouse.",
  inputSchema: z.object({ item: z.string() }),
  effect: "read",
  scopes: ["stock"],
  execute: ({ item }) => ({ item, count: 12 }),
});
const model = scriptedModel([{ toolCalls: [{ name: "check_stock", args: { item: "lamp" } }] }, "We have 12."]);
const shop = agent({ name: "shop", model, tools: [checkStock] });

const runtime = await createRuntime({ agents: [shop] });
const run = await runtime.run(shop, "Any lamps left?", { scopes: ["stock"] });
console.log(run.output); // We have 12.
