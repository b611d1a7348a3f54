import { agent, createRuntime, TroupeError } from "troupe";
import { scriptedModel } from "troupe/testing";

const broke = scriptedModel([new TroupeError("MODEL_QUOTA", "No credit.")]);
const spare = scriptedModel([{ text: "It has shipped.", usage: { inputTokens: 1000, outputTokens: 250 } }]);
const desk = agent({ name: "desk", model: broke, fallback: [spare], budget: { costUsd: 0.5 } });

const runtime = await createRuntime({
  agents: [desk],
  models: { [spare.id]: { requestsPerMinute: 500, prices: { input: 2, output: 8 } } },
});
const run = await runtime.run(desk, "Where is order 7?");
console.log(run.output, run.usage.costUsd); // It has shipped. 0.004
