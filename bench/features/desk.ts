// An agent whose model and tools answer at once, in whatever shape a benchmark needs.
import { z } from "zod";
import * as troupe from "../../dist/src/index.js";
import { times } from "./measure.ts";

export const prose = (words: number, seed = 0): string =>
  times(words, (n) => `w${((n + seed * 31) * 7919) % 5003}`).join(" ");

/** A job that fails is quick, and must not pass for fast. */
export function sound(run: troupe.Run, status = "SUCCEEDED"): troupe.Run {
  if (run.status !== status) throw new Error(`Expected ${status}, got ${run.status}: ${run.error?.message}`);
  return run;
}

/** Calls the tool or agent that `pick` names `width` times in each of `turns` turns, and then answers. */
export function model(turns = 0, width = 1, pick = (_turn: number): string => "look"): troupe.Model {
  return {
    id: "instant",
    async generate({ messages }) {
      const last = messages.at(-1);
      const turn = last?.role === "tool" ? Number.parseInt(last.toolCallId, 10) + 1 : 0;
      if (turn >= turns) return { text: "Done.", toolCalls: [], finishReason: "stop" };
      const toolCalls = times(width, (n) => ({
        id: `${turn}_${n}`,
        name: pick(turn),
        arguments: `{"input":"${turn} ${n}"}`,
      }));
      return { text: "", toolCalls, finishReason: "tool_calls" };
    },
  };
}

export function tool(name: string, result = "Found.", options = {}): troupe.Tool {
  const inputSchema = z.object({ input: z.string() });
  return troupe.tool({
    name,
    description: `Finds ${name}.`,
    inputSchema,
    effect: "read",
    execute: () => result,
    ...options,
  });
}

export function desk(options: Partial<troupe.AgentOptions> = {}): troupe.Runnable {
  const tools = [tool("look"), tool("pay", "Paid.", { needsApproval: true })];
  return troupe.agent({ name: "desk", description: "Helps.", model: model(), tools, maxToolCalls: 1e6, ...options });
}

/** Writes so many deltas, a hundred at a time. Every fiftieth is an order's id. */
export function talker(count: number): troupe.Model {
  const deltas = times(count, (n) => (n % 50 ? `word${n} ` : "ORD-123456 "));
  return {
    id: "talks",
    async generate(_, { onText }) {
      for (const [n, delta] of deltas.entries()) {
        onText(delta);
        if (n % 100 === 0) await new Promise(setImmediate);
      }
      return { text: deltas.join(""), toolCalls: [], finishReason: "stop" };
    },
  };
}
