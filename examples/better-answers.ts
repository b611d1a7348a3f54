import { agent, createRuntime } from "troupe";
import { scriptedModel } from "troupe/testing";

const desk = agent({
  name: "desk",
  model: scriptedModel(["A refund takes 5 days. The fee is $12."]),
  instructions: "Refunds take 5 days.",
  verify: { checks: ["urls", "numbers"] },
});

const runtime = await createRuntime({ agents: [desk] });
const run = await runtime.run(desk, "How do refunds work?");
console.log(run.output); // A refund takes 5 days. The fee is $12. [unverified]
console.log(run.verification?.status); // edited
