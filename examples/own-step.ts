import { agent, type CustomStep, createRuntime, WAITING } from "troupe";
import { scriptedModel } from "troupe/testing";

const review: CustomStep = {
  name: "review",
  applies: ({ output }) => String(output).includes("refund"),
  run({ output }, { requestApproval }) {
    const answer = requestApproval({ draft: output });
    if (answer === WAITING) return WAITING;
    return answer.approve ? { note: "approved" } : { output: "A colleague will be in touch." };
  },
};
const model = scriptedModel(["You will get a refund."]);
const desk = agent({ name: "desk", model, steps: [{ after: "execute", step: review }] });

const runtime = await createRuntime({ agents: [desk] });
const run = await runtime.run(desk, "It broke", { onPending: () => ({ approve: false }) });
console.log(run.output); // A colleague will be in touch.
