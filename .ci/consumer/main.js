// A refund that pauses for approval, and is finished by a second runtime on the same SQLite file.
import { agent, createRuntime, openai, sqliteStore, tool } from "troupe";
import { runMachine } from "troupe/machines";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

let paidCents = 0;
const refund = tool({
  name: "refund",
  description: "Pay an order back.",
  inputSchema: z.object({ cents: z.int() }),
  needsApproval: true,
  execute: ({ cents }) => {
    paidCents += cents;
    return "Paid.";
  },
});
const model = scriptedModel([{ toolCalls: [{ name: "refund", args: { cents: 700 } }] }, "Refunded."]);
const desk = agent({ name: "desk", model, tools: [refund] });
const start = () => createRuntime({ agents: [desk], store: sqliteStore(".troupe/runs.db") });

const before = await start();
const { id, pending } = await before.run(desk, "Refund order 7");
await before.close();

const after = await start();
const run = await after.resume(id, { [pending[0].id]: { approve: true } });
await after.close();
if (run.status !== "SUCCEEDED" || paidCents !== 700) throw new Error(`Paid ${paidCents}: ${JSON.stringify(run)}`);

// The openai package is loaded by the first request, so only a request shows that it was installed.
const fetch = async () => Response.json({ choices: [{ message: { content: "Hello." } }] });
const { text } = await openai("canned", { baseURL: "http://127.0.0.1/v1", fetch }).generate(
  { messages: [], tools: [] },
  { signal: new AbortController().signal, onText() {} },
);
if (text !== "Hello.") throw new Error(`The model said "${text}"`);

console.log(`The installed package runs: ${runMachine.id} ${run.status}`);
