import { agent, createRuntime, memoryStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";

let modelIsDown = true;
const model = scriptedModel([
  { toolCalls: [{ name: "charge" }] },
  () => (modelIsDown ? new Error("down") : "Charged. "),
]);
const charge = tool({ name: "charge", execute: (_, { dependencies }) => `Charged in ${dependencies.currency}` });

// #region hooks
const desk = agent({
  name: "desk",
  model,
  tools: [charge],
  dependencies: { currency: ({ metadata }) => metadata.currency ?? "EUR" },
  hooks: {
    beforeTool: [
      ({ tool }, { userId }) => {
        if (!userId) throw new Error(`${tool} needs a signed-in user.`);
      },
    ],
    post: [(answer) => answer.trim()],
  },
});
// #endregion
const runtime = await createRuntime({ agents: [desk], store: memoryStore() });

// #region fork
const failed = await runtime.run(desk, "Charge me", { userId: "u1" }); // charges, then the model fails
modelIsDown = false;
const continued = await runtime.fork(failed.id); // goes on from the charge, without repeating it
// #endregion
console.log(failed.status, continued.output);
await runtime.close();
