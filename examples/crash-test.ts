import { agent, tool } from "troupe";
import { crashTest, recordedModel, scriptedModel } from "troupe/testing";

// #region crash
function setup() {
  const ledger: string[] = [];
  const refund = tool({
    name: "refund",
    effect: "idempotent", // wrong: it takes no notice of its idempotency key
    execute: () => ledger.push("paid"),
  });
  const model = scriptedModel([{ toolCalls: [{ name: "refund" }] }, "Refunded."]);
  return { agent: agent({ name: "desk", model, tools: [refund] }), observe: () => ledger };
}

const { findings } = await crashTest({ setup, input: "Refund order 7" });
console.log(findings[0]?.crash); // after the idempotent call "refund"
// #endregion

// #region record
export const desk = agent({ name: "desk", model: recordedModel("openai/gpt-6.1-sol", "test/replies/desk.json") });
// #endregion
