import { agent, createRuntime, memoryStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

// #region state
const add = tool({
  name: "add",
  description: "Put an item in the cart.",
  inputSchema: z.object({ item: z.string() }),
  sequential: true,
  execute({ item }, { state }) {
    state.cart = [...((state.cart as string[] | undefined) ?? []), item];
    return state.cart;
  },
});
// #endregion

const model = scriptedModel([{ toolCalls: [{ name: "add", args: { item: "tea" } }] }, "Added.", "You have tea."]);
const shop = agent({ name: "shop", model, tools: [add] });
const runtime = await createRuntime({ agents: [shop], store: memoryStore() });

// #region turns
const chat = { userId: "u1", sessionId: "shopping" };
await runtime.run(shop, "Add tea", chat);
const run = await runtime.run(shop, "What do I have?", chat); // the model sees the first turn
// #endregion

// #region read
const { state } = await runtime.sessions.get(chat); // { cart: ["tea"] }
const latest = await runtime.sessions.history(chat, { limit: 1 });
const older = await runtime.sessions.history(chat, { cursor: latest.cursor });
// #endregion

console.log(run.output, state, older.turns[0]?.messages);
await runtime.close();
