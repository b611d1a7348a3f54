import { agent, createRuntime, tool } from "troupe";
import { scriptedModel } from "troupe/testing";

let modelIsDown = true;
const model = scriptedModel([
  { toolCalls: [{ name: "charge" }] },
  () => (modelIsDown ? new Error("down") : "Charged. "),
]);
const desk = agent({
  name: "desk",
  model,
  dependencies: { currency: ({ metadata }) => metadata.currency ?? "EUR" },
  tools: [tool({ name: "charge", execute: (_, { dependencies }) => console.log(dependencies.currency) })],
  hooks: { post: [(answer) => answer.trim()] },
});

const runtime = await createRuntime({ agents: [desk] });
const failed = await runtime.run(desk, "Charge me"); // charges, and then the model fails
modelIsDown = false;
const continued = await runtime.fork(failed.id); // does not charge again
console.log(failed.status, continued.output); // FAILED Charged.
