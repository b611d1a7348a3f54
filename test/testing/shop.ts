import { agent, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

export const pay = (...amounts) => ({ toolCalls: amounts.map((cents) => ({ name: "refund", args: { cents } })) });
export const ask = (name) => ({ toolCalls: [{ name, args: { input: "Go" } }] });
export const echo = ({ messages }) => messages.at(-1).content;

export function shop(options = {}) {
  const ledger = [];
  const inputSchema = z.object({ cents: z.number() });
  const refund = tool({ name: "refund", inputSchema, execute: ({ cents }) => `#${ledger.push(cents)}`, ...options });
  const desk = (...script) => agent({ name: "desk", tools: [refund], model: scriptedModel(script) });
  return { ledger, desk };
}

export const boss = (callee) =>
  agent({ name: "boss", agents: [callee], model: scriptedModel([ask(callee.name), "Done."]) });
