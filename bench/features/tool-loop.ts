import { z } from "zod";
import { agent, type Model, tool } from "../../dist/src/index.js";

export const done = { text: "Done.", toolCalls: [], finishReason: "stop" } as const;
const tools = Array.from({ length: 10 }, (_, n) =>
  tool({
    name: `add_${n}`,
    description: "Adds one to a number.",
    inputSchema: z.object({ n: z.number(), note: z.string() }),
    execute: async (args) => `${args.n + 1} ok`,
  }),
);
const fourCalls: Model["generate"] = async ({ messages }) => {
  const turn = (messages.length - 1) / 2;
  const call = { id: `c${turn}`, name: `add_${turn}`, arguments: `{"n":${turn},"note":"x"}` };
  return turn === 4 ? done : { text: "", toolCalls: [call], finishReason: "tool_calls" };
};

/** Five calls of an instant model and four tool calls, with ten tools registered. */
export const toolLoop = agent({ name: "tools", tools, model: { id: "instant", generate: fourCalls } });
