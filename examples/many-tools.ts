import { agent, createRuntime, memoryStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const warehouse = { ping: async (_signal: AbortSignal) => true, stockOf: async (_item: string) => 12 };

// #region health
const checkStock = tool({
  name: "check_stock",
  description: "Count an item in the warehouse.",
  inputSchema: z.object({ item: z.string() }),
  effect: "read",
  health: ({ signal }) => warehouse.ping(signal),
  execute: ({ item }) => warehouse.stockOf(item),
});
// #endregion

// #region cache
const myProfile = tool({
  name: "my_profile",
  effect: "read",
  cache: { ttlMs: 60_000, key: (_, { metadata }) => metadata.language },
  execute: (_, { tenantId, userId, metadata }) => ({ tenantId, userId, language: metadata.language }),
});
// #endregion

const reports = Array.from({ length: 100 }, (_, n) => tool({ name: `report_${n}`, effect: "read", execute: () => n }));
const model = scriptedModel([
  { toolCalls: [{ name: "search_tools", args: { query: "warehouse stock" } }] },
  { toolCalls: [{ name: "check_stock", args: { item: "lamp" } }] },
  "We have 12.",
]);
const shop = agent({ name: "shop", model, tools: [checkStock, myProfile, ...reports] });
const runtime = await createRuntime({ agents: [shop], store: memoryStore() });

console.log((await runtime.run(shop, "Any lamps left?")).output);
console.log(model.requests.map(({ tools }) => tools.map(({ name }) => name)));
console.log(runtime.toolHealth());
await runtime.close();
