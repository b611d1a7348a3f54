import { appendFileSync, existsSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { agent, createRuntime, remoteAgent, sqliteStore, tool } from "troupe";
import { natsTransport } from "troupe/nats";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";
import { serveCalls } from "./serve-calls.mjs";

const { role, folder, transport } = JSON.parse(process.argv[2]);

const pay = tool({
  name: "pay",
  description: "Pay.",
  inputSchema: z.object({}),
  execute: () => appendFileSync(`${folder}/ledger`, "paid\n"),
});
async function answerWhenLet() {
  appendFileSync(`${folder}/waiting`, "");
  while (!existsSync(`${folder}/go`)) await setTimeout(10);
  return "Paid.";
}
const roles = {
  billing: { tools: [pay], model: scriptedModel([{ toolCalls: [{ name: "pay" }] }, answerWhenLet]) },
  desk: {
    agents: [remoteAgent({ name: "billing" })],
    model: scriptedModel([
      { toolCalls: [{ name: "billing", args: { input: "Go" } }] },
      ({ messages }) => `Heard: ${messages.at(-1).content}`,
    ]),
  },
};
serveCalls(
  await createRuntime({
    agents: [agent({ name: role, ...roles[role] })],
    store: sqliteStore(`${folder}/${role}.db`),
    transport: natsTransport(transport),
    logLevel: "silent",
  }),
);
