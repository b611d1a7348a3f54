import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { agent, createRuntime, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { serveCalls } from "./serve-calls.mjs";

const { folder, dies } = JSON.parse(process.argv[2]);
const note = (line) => appendFileSync(join(folder, "ledger"), `${line}\n`);

const tasks = [
  { name: "pay", instructions: "refund", tools: ["refund"] },
  { name: "check", instructions: "look", tools: ["look"], dependencies: [{ task: "pay", kind: "MUST_BEFORE" }] },
];
const planner = scriptedModel(() => {
  note("planned");
  return JSON.stringify({ goal: "Refund", tasks });
});
const desk = agent({
  name: "desk",
  model: scriptedModel([
    ({ messages, tools }) => (messages.length > 1 ? "All done." : { toolCalls: [{ name: tools[0].name }] }),
    "Done.",
  ]),
  tools: [
    tool({ name: "refund", execute: () => note("refunded") }),
    tool({
      name: "look",
      effect: "read",
      execute: () => (dies ? process.kill(process.pid, "SIGKILL") : note("looked")),
    }),
  ],
  plan: { model: planner },
});
const opened = createRuntime({ agents: [desk], storePath: join(folder, "runs.db"), logLevel: "silent" });

serveCalls({ run: async () => (await opened).run(desk, "Refund order 7", { id: "order-7" }) });
