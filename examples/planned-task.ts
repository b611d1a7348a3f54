import { agent, createRuntime } from "troupe";
import { scriptedModel } from "troupe/testing";

// A real model writes this plan itself.
const plan = {
  goal: "Tell the customer where order 7 is",
  tasks: [
    { name: "trace", instructions: "Find the parcel.", agent: "tracker" },
    { name: "draft", instructions: "Draft a reply.", dependencies: [{ task: "trace", kind: "MUST_BEFORE" }] },
  ],
};
const desk = agent({
  name: "desk",
  model: scriptedModel(["Your parcel is in Oslo."]),
  agents: [agent({ name: "tracker", model: scriptedModel(["In Oslo."]) })],
  plan: { model: scriptedModel([JSON.stringify(plan)]) },
});

const runtime = await createRuntime({ agents: [desk] });
const run = await runtime.run(desk, "Order 7 never came.");
console.log(run.intent?.goal, run.tasks, run.output);
