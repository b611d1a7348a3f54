import { connect } from "nats";
import { agent, remoteAgent, tool } from "troupe";
import { natsTransport } from "troupe/nats";
import { scriptedModel } from "troupe/testing";
import { onTestFinished } from "vitest";
import { z } from "zod";
import { start } from "./world.ts";

/** Short enough that a test's calls outlast them. */
export const QUICK = { pollMs: 100, requestTimeoutMs: 700, retryDelayMs: 50 };

export const startOn = (place, agents, options = {}, runtimeOptions = {}) =>
  start({ agents, transport: natsTransport({ ...QUICK, ...place, ...options }), ...runtimeOptions });

export const remote = (name: string) => remoteAgent({ name });

/** An agent that asks another once, and answers with what it was told. */
export const asking = (callee, options = {}) =>
  agent({
    name: "desk",
    agents: [callee],
    model: scriptedModel([
      { toolCalls: [{ name: callee.name, args: { input: "Go" } }], usage: { inputTokens: 1, outputTokens: 1 } },
      ({ messages }) => ({ text: `Heard: ${messages.at(-1).content}`, usage: { inputTokens: 1, outputTokens: 1 } }),
    ]),
    ...options,
  });

/** An agent that pays once, and keeps a ledger. */
export function billing(toolOptions = {}, options = {}) {
  const ledger = [];
  const execute = () => `payment ${ledger.push("paid")}`;
  const pay = tool({ name: "pay", description: "Pay.", inputSchema: z.object({}), execute, ...toolOptions });
  const usage = { inputTokens: 10, outputTokens: 5 };
  const model = scriptedModel([
    { toolCalls: [{ name: "pay" }], usage },
    { deltas: ["Pa", "id."], usage },
  ]);
  return { ledger, model, agent: agent({ name: "billing", model, tools: [pay], ...options }) };
}

export const approve = ({ pending }) => ({ [pending[0].id]: { approve: true } });

/** A client that knows nothing of Troupe. */
export async function plainClient({ servers, namespace }, credentials = {}) {
  const connection = await connect({ servers, ...credentials });
  onTestFinished(() => connection.close());
  const send = async (subject: string, body) => {
    const data = typeof body === "string" || body instanceof Uint8Array ? body : JSON.stringify(body);
    return (await connection.request(subject, data, { timeout: 5000 })).json();
  };
  return { connection, send, ask: (to: string, body) => send(`troupe.${namespace}.agents.${to}`, body) };
}
