import { type AgentOptions, agent, memoryStore, type RuntimeOptions, TroupeError, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";
import { resultsSeenBy } from "./calls.ts";
import { durableStores } from "./each-store.ts";
import { start } from "./world.ts";

/** For `describe.each`. */
export const everyStore = () => [{ name: "memory", make: () => ({ store: memoryStore() }) }, ...durableStores()];

export const declined = () => new TroupeError("TOOL_FAILED", "Card declined");

/** An input that has the model make these calls, a turn for each. A list among them is one turn's calls. */
export const asking = (...turns) => JSON.stringify(turns.map((turn) => [turn].flat()));

export const refund = (order = "7", cents = 100) => ({ name: "refund", args: { order, cents } });

/** Makes the calls that its latest input lists, and then answers. */
export const obedientModel = () =>
  scriptedModel(({ messages }) => {
    const from = messages.findLastIndex(({ role }) => role === "user");
    const turn = messages.slice(from).filter(({ role }) => role === "assistant").length;
    const toolCalls = JSON.parse(messages[from].content)[turn];
    return toolCalls ? { toolCalls } : "Done.";
  });

/**
 * A desk with a refund tool that pays at once, and then meets the next of its `mishaps`: an error to throw, or a
 * promise to wait for. A decline comes before the payment.
 */
export async function bank(toolOptions = {}, runtimeOptions: RuntimeOptions = {}, more: Partial<AgentOptions> = {}) {
  const paid: { order: string; cents: number; key: string }[] = [];
  const keys: string[] = [];
  const mishaps: unknown[] = [];
  const pay = tool({
    name: "refund",
    inputSchema: z.object({ order: z.string(), cents: z.int(), currency: z.string().default("EUR") }),
    async execute({ order, cents }, { idempotencyKey: key }) {
      const mishap = mishaps.shift();
      keys.push(key);
      if (mishap?.code !== "TOOL_FAILED") paid.push({ order, cents, key });
      if (mishap instanceof Promise) await mishap;
      else if (mishap) throw mishap;
      return `receipt ${paid.length}`;
    },
    ...toolOptions,
  });
  const model = obedientModel();
  const clerk = agent({ name: "clerk", model, tools: [pay] });
  const desk = agent({ name: "desk", model, tools: [pay], agents: [clerk], ...more });
  const options = { agents: [desk], store: memoryStore(), ...runtimeOptions };
  const runtime = await start(options);
  return {
    desk,
    model,
    runtime,
    paid,
    keys,
    mishaps,
    another: () => start(options),
    told: () => resultsSeenBy(model).at(-1),
    answer: (run, given) => runtime.resume(run.id, { [run.pending[0].id]: given }),
  };
}

export const viaClerk = (...turns) => ({ name: "clerk", args: { input: asking(...turns) } });
