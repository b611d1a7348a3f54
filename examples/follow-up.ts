import { agent, createRuntime, memoryStore, tool, workflow } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const writer = agent({ name: "writer", model: scriptedModel(["Did your parcel arrive?"]) });
const sendMail = async (to: string | undefined, text: string) => console.log(to, text);

// #region later
const followUp = workflow({
  name: "follow_up",
  inputSchema: z.object({ order: z.string() }),
  async run({ order }, context) {
    await context.sleep("wait", 3 * 86_400_000);
    const draft = await context.run(writer, `Ask whether order ${order} arrived.`, { key: "draft" });
    if (draft.status !== "SUCCEEDED") throw new Error("No draft was written.");
    const { approve } = await context.approve("review", { text: draft.output });
    if (approve) await context.step("send", ({ userId }) => sendMail(userId, draft.output));
  },
});

const remind = tool({
  name: "remind",
  effect: "idempotent", // spawn starts its run only once
  inputSchema: z.object({ order: z.string() }),
  // One for each order. A webhook can signal it by this id.
  execute: ({ order }, context) => context.spawn(followUp, { order }, { id: `run_follow-up-${order}` }),
});
// #endregion

const model = scriptedModel([{ toolCalls: [{ name: "remind", args: { order: "7" } }] }, "We will check on it."]);
const desk = agent({ name: "desk", model, tools: [remind] });
const runtime = await createRuntime({ agents: [desk, followUp, writer], store: memoryStore() });
await runtime.run(desk, "Order 7 is late.", { userId: "ann" });

console.log((await runtime.wait("run_follow-up-7")).pending[0].kind); // timer
await runtime.close();
