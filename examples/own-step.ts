import { agent, type CustomStep, createRuntime, memoryStore, WAITING } from "troupe";
import { scriptedModel } from "troupe/testing";

// #region step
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
// #endregion

const runtime = await createRuntime({ agents: [desk], store: memoryStore() });
console.log((await runtime.run(desk, "It broke", { onPending: () => ({ approve: false }) })).output);
await runtime.close();
