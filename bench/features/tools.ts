// What a run costs with 1,000 tools, against 10. Build first.

import { z } from "zod";
import { agent, createRuntime, type Model, memoryStore, tool } from "../../dist/src/index.js";
import { median } from "./measure.ts";

const ROUNDS = 21;
const RUNS_PER_ROUND = 300;
const VERBS = "get list create update delete search export import archive approve".split(" ");
const OWNERS = "customer vendor team project store partner branch region agency campus".split(" ");
const THINGS = "order invoice ticket file report payment refund shipment coupon contract".split(" ");

const taskOf = (n: number): string =>
  [VERBS[n % 10], OWNERS[Math.floor(n / 10) % 10], THINGS[Math.floor(n / 100) % 10]].join(" ");
const requestOf = (n: number): string =>
  `Please ${taskOf(n * 7)} number ${n}, and then ${taskOf(n * 13)} for the user.`;
const INPUTS: Record<string, (n: number) => string> = {
  "the same, matching no tool": () => "Count, please.",
  "a new sentence each run": requestOf,
  "4,000 new characters each run": (n) => `${requestOf(n)} `.repeat(50).slice(0, 4000),
};

async function subject(count: number): Promise<{ run(input: string): Promise<void>; close(): Promise<void> }> {
  const tools = Array.from({ length: count }, (_, n) =>
    tool({
      name: taskOf(n).replaceAll(" ", "_"),
      description: `Will ${taskOf(n)} for the current user.`,
      inputSchema: z.object({ n: z.number(), note: z.string() }),
      execute: async (args) => `${args.n + 1} ok`,
    }),
  );
  const model: Model = {
    id: "instant",
    async generate({ messages }) {
      const turn = (messages.length - 1) / 2;
      if (turn === 4) return { text: "Done.", toolCalls: [], finishReason: "stop" };
      const call = { id: `c${turn}`, name: tools[turn]?.name ?? "", arguments: `{"n":${turn},"note":"x"}` };
      return { text: "", toolCalls: [call], finishReason: "tool_calls" };
    },
  };
  const runtime = await createRuntime({ agents: [agent({ name: "desk", model, tools })], store: memoryStore() });
  return {
    async run(input) {
      const { status } = await runtime.run("desk", input);
      if (status !== "SUCCEEDED") throw new Error(`A run ended as ${status}.`);
    },
    close: () => runtime.close(),
  };
}

console.log("| Input | 10 tools | 1,000 tools | Ratio |\n| --- | --- | --- | --- |");
for (const [label, inputOf] of Object.entries(INPUTS)) {
  const subjects = [await subject(10), await subject(1000)].map((one) => ({ ...one, times: [] as number[] }));
  // The two take turns, so that the machine's other work falls on both.
  for (let round = 0; round < ROUNDS; round++) {
    const inputs = Array.from({ length: RUNS_PER_ROUND }, (_, n) => inputOf(round * RUNS_PER_ROUND + n));
    for (const { run, times } of subjects) {
      const startedAt = performance.now();
      for (const input of inputs) await run(input);
      times.push((performance.now() - startedAt) / RUNS_PER_ROUND);
    }
  }
  const [few = 0, many = 0] = subjects.map(({ times }) => median(times));
  console.log(`| ${label} | ${few.toFixed(3)} | ${many.toFixed(3)} | ${(many / few).toFixed(2)} |`);
  for (const { close } of subjects) await close();
}
