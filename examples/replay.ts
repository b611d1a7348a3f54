// #region replay
import { agent, createRuntime, memoryStore, tool } from "troupe";
import { evaluate, replay, scorers, scriptedModel } from "troupe/testing";
import { z } from "zod";

const ledger: number[] = [];
const refund = tool({
  name: "refund",
  inputSchema: z.object({ dollars: z.number() }),
  execute: ({ dollars }) => ledger.push(dollars),
});
// It pays what is asked, up to the limit in its instructions.
const model = scriptedModel([
  ({ messages }) => {
    const amounts = JSON.stringify(messages).match(/(?<=\$)\d+/g) ?? [];
    return { toolCalls: [{ name: "refund", args: { dollars: Math.min(...amounts.map(Number)) } }] };
  },
  "Refunded.",
]);
const desk = agent({ name: "desk", model, tools: [refund], instructions: "Refund up to $500." });

const store = memoryStore();
const runtime = await createRuntime({ agents: [desk], store });
for (let n = 1; n <= 50; n++) await runtime.run(desk, `Refund $${n * 10}`);
await runtime.close();

const strict = desk.with({ instructions: "Refund up to $490." });
const { results } = await replay({ store, agent: strict });
for (const { verdict, call } of results) if (verdict !== "same") console.log(call?.before?.args, call?.after?.args);
// { dollars: 500 } { dollars: 490 }
console.log(ledger.length); // 50: nothing was paid again
// #endregion

// #region evaluate
const { scores } = await evaluate({
  agents: { desk, strict },
  cases: [{ input: "Refund $20", expected: "Refunded." }],
  scorers: { exact: scorers.equal(), paid: scorers.called("refund") },
  tools: { refund: () => "paid" },
});
console.log(scores.strict); // { exact: 1, paid: 1 }
// #endregion
