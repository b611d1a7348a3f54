// What `troupe demo --studio` shows: a small shop's agents, with scripted models, and a morning's runs.
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { TroupeError } from "../../../../machines/error.ts";
import { agent } from "../../../agents/agent.ts";
import { graph } from "../../../agents/graphs/graph.ts";
import { createRuntime, type Runtime } from "../../../runtime/runtime.ts";
import { memoryStore } from "../../../stores/memory.ts";
import { tool } from "../../../tools/tool.ts";
import { serve } from "../../server/serve.ts";
import { type ScriptedModel, type ScriptedToolCall, scriptedModel } from "../../testing/scripted-model.ts";
import { announceStudio } from "../commands/serve.ts";
import { EXIT } from "../terminal/exit.ts";
import { note } from "../terminal/output.ts";
import { stopSignal } from "../terminal/signals.ts";

/** How long a scripted model takes over each word. */
const WORD_MS = 15;

/** A model that makes the calls that `plan` gives for the user's latest message, one a turn, and then answers. */
function plannedModel(plan: (said: string) => [...ScriptedToolCall[], string]): ScriptedModel {
  return scriptedModel(async ({ messages }, { onText }) => {
    const asked = messages.findLastIndex(({ role }) => role === "user");
    const results = messages.slice(asked).filter((message) => message.role === "tool");
    const steps = plan(String(messages[asked]?.content));
    const next = results.some(({ isError }) => isError)
      ? "Sorry, I could not do that."
      : (steps[results.length] ?? "Done.");
    const usage = { inputTokens: 380 + JSON.stringify(messages).length, outputTokens: 42 };
    await sleep(WORD_MS * 8);
    if (typeof next !== "string") return { toolCalls: [next], usage };
    for (const word of next.split(/(?<= )/)) onText(await sleep(WORD_MS, word));
    return { text: next, deltas: [], usage };
  });
}

const order = z.object({ order: z.string() });
const lookUp = tool({
  name: "look_up_order",
  inputSchema: order,
  effect: "read",
  health: () => true,
  execute: () => sleep(30, { item: "Teapot", paidCents: 4200, state: "delivered" }),
});
const refund = tool({
  name: "refund",
  inputSchema: order.extend({ cents: z.int().describe("The amount to pay back") }),
  needsApproval: ({ cents }) => cents > 2000,
  health: () => true,
  execute({ order, cents }) {
    if (order === "13") throw new TroupeError("OUTCOME_UNKNOWN", "The payment provider did not answer in time.");
    return { refundedCents: cents };
  },
});
const sendLabel = tool({
  name: "send_return_label",
  inputSchema: order,
  needsInput: z.object({ address: z.string(), carrier: z.enum(["post", "courier"]) }),
  execute: (_, { userInput }) => `Sent by ${userInput.carrier}.`,
});

const orderIn = (said: string): string => /\d+/.exec(said)?.[0] ?? "7";

const payments = agent({
  name: "payments",
  description: "Pays orders back.",
  tools: [refund],
  model: plannedModel((said) => [
    { name: "refund", args: { order: orderIn(said), cents: orderIn(said) === "7" ? 4200 : 1500 } },
    `Order ${orderIn(said)} is refunded.`,
  ]),
});

const desk = agent({
  name: "desk",
  description: 'Its model is scripted. Try "Refund order 7", "Return order 9" or "Where is order 3?".',
  tools: [lookUp, sendLabel],
  agents: [payments],
  model: plannedModel((said) => {
    const args = { order: orderIn(said) };
    const first = { name: "look_up_order", args };
    if (/refund/i.test(said))
      return [
        first,
        { name: "payments", args: { input: `Refund order ${args.order}` } },
        `Sorry about that. I have refunded order ${args.order}.`,
      ];
    if (/return/i.test(said)) return [first, { name: "send_return_label", args }, "A return label is on its way."];
    return [first, `Order ${args.order} has been delivered.`];
  }),
});

const writer = agent({
  name: "writer",
  model: plannedModel(() => ["Sales were strongest in the north, and refunds stayed under 2%."]),
});

const report = graph({
  name: "daily_report",
  tasks: {
    regions: { effect: "read", execute: () => sleep(20, ["north", "south", "west"]) },
    sales: {
      after: ["regions"],
      each: ({ results }) => results.regions,
      effect: "read",
      execute: ({ item }) => sleep(60, { region: item, orders: item.length * 31 }),
    },
    rates_from_bank: { effect: "read", execute: () => sleep(400, { usd: 1.08 }) },
    rates_from_cache: { effect: "read", execute: () => sleep(10, { usd: 1.08 }) },
    draft: {
      after: ["sales"],
      afterAny: ["rates_from_bank", "rates_from_cache"],
      agent: writer,
      input: ({ results }) => JSON.stringify(results),
    },
  },
  merge: ({ draft }) => draft,
});

async function playScene(runtime: Runtime): Promise<void> {
  const requests = [
    "Where is order 3?",
    "Please refund order 5, the lid is chipped.",
    "I would like to return order 9.",
    "Refund order 13, it never came.",
    "Order 7 arrived broken. Please refund it.",
  ];
  await Promise.all([
    runtime.run(report, "Yesterday"),
    ...requests.map((input, index) => runtime.run(desk, input, { userId: `customer-${index + 1}` })),
  ]);
}

/** Serves the scene until a signal comes. Its runs are in memory, so nothing is left behind. */
export async function showScene(): Promise<number> {
  const stopped = stopSignal();
  // Made-up prices, in dollars for a million tokens, so that runs have a cost to show.
  const models = { scripted: { prices: { input: 1.25, output: 10 } } };
  const runtime = await createRuntime({ agents: [desk, report], models, store: memoryStore() });
  await playScene(runtime);
  const server = await serve(runtime);
  note("A small shop's morning, with scripted models. Three of its runs wait for you in the inbox.");
  announceStudio(server);
  await stopped;
  await server.close();
  await runtime.close({ drainMs: 0 });
  return EXIT.succeeded;
}
