import { agent, tool } from "troupe";
import { crashTest, scriptedModel } from "troupe/testing";

function setup() {
  const ledger: string[] = [];
  const refund = tool({
    name: "refund",
    effect: "idempotent", // wrong: it ignores its idempotency key
    execute: () => ledger.push("paid"),
  });
  const model = scriptedModel([{ toolCalls: [{ name: "refund" }] }, "Refunded."]);
  return { agent: agent({ name: "desk", model, tools: [refund] }), observe: () => ledger };
}

const { findings } = await crashTest({ setup, input: "Refund order 7" });
console.log(findings[0].crash); // after the idempotent call "refund"
