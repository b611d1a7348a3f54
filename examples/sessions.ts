import { agent, createRuntime, memoryStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const choose = tool({
  name: "choose",
  inputSchema: z.object({ item: z.string() }),
  execute({ item }, { state }) {
    state.item = item;
  },
});
const model = scriptedModel([{ toolCalls: [{ name: "choose", args: { item: "tea" } }] }, "Noted.", "You chose tea."]);
const shop = agent({ name: "shop", model, tools: [choose] });

const runtime = await createRuntime({ agents: [shop], store: memoryStore() });
const chat = { userId: "ann", sessionId: "shopping" };
await runtime.run(shop, "I want tea", chat);
await runtime.run(shop, "What did I choose?", chat); // the model sees the first turn
console.log((await runtime.sessions.get(chat)).state); // { item: "tea" }
