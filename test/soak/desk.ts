// The soak's agent and workflow. The ledger is a file of its own, with one line for each payment, appended by whoever pays.
import { appendFileSync, readFileSync } from "node:fs";
import { agent, type Model, sqliteStore, tool, workflow } from "troupe";
import { z } from "zod";
import { storeAt } from "../support/store-at.mjs";

export interface Place {
  readonly folder: string;
  readonly server?: { url: string } | { servers: string };
}

export const storeOf = ({ folder, server }: Place) => (server ? storeAt(server) : sqliteStore(`${folder}/runs.db`));

export const paymentsIn = ({ folder }: Place) => readFileSync(`${folder}/ledger`, "utf8").split("\n").filter(Boolean);

const model: Model = {
  id: "soak",
  async generate({ messages }) {
    const order = String(messages[0].content);
    const name = ["look_up", order.startsWith("held") ? "pay_approved" : "pay"][(messages.length - 1) / 2];
    if (!name) return { text: "Paid.", toolCalls: [], finishReason: "stop" };
    return {
      text: "",
      toolCalls: [{ id: name, name, arguments: JSON.stringify({ order }) }],
      finishReason: "tool_calls",
    };
  },
};

async function pay({ folder }: Place, order: string) {
  appendFileSync(`${folder}/ledger`, `${order}\n`);
  await new Promise(setImmediate);
  return "paid";
}

/** Gives the two signals that it is sent. The first is raced against a timer. */
export function checkoutAt(place: Place) {
  return workflow({
    name: "checkout",
    async run(order: string, context) {
      const early = await Promise.race([context.receive("n"), context.sleep("limit", 20)]);
      const first = early ?? (await context.receive("n"));
      await context.step("pay", () => pay(place, order));
      await context.sleep("cool-off", 20);
      return [first.data, (await context.receive("n")).data];
    },
  });
}

export function deskAt(place: Place) {
  const inputSchema = z.object({ order: z.string() });
  const execute = ({ order }) => pay(place, order);
  const tools = [
    tool({ name: "look_up", inputSchema, effect: "read", execute: () => "found" }),
    tool({ name: "pay", inputSchema, execute }),
    tool({ name: "pay_approved", inputSchema, needsApproval: true, execute }),
  ];
  return agent({ name: "desk", model, tools });
}
