// Compiled, never run: what a strict TypeScript user writes, with no optional peer installed.
import {
  agent,
  createRuntime,
  graph,
  type Model,
  memoryStore,
  openai,
  policy,
  remoteAgent,
  sqliteStore,
  TroupeError,
  tool,
} from "troupe";
import { runMachine } from "troupe/machines";
import { mcp } from "troupe/mcp";
import { natsStore, natsTransport } from "troupe/nats";
import { serve } from "troupe/server";
import { crashTest, scriptedModel } from "troupe/testing";
import { z } from "zod";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
/** Unlike an annotation, this refuses `any`. */
declare function typeOf<Actual>(value: Actual): { is<Wanted>(same: Same<Actual, Wanted>): void };
declare const payments: { refund(order: string, cents: number, key: string): Promise<string> };
declare const db: { sales(region: string): Promise<number[]> };
declare function brief(sales: number[], news: string): string;

const refund = tool({
  name: "refund",
  description: "Pay an order back.",
  inputSchema: z.object({ order: z.string(), cents: z.int() }),
  needsApproval: true,
  execute: ({ order, cents }, { idempotencyKey }) => payments.refund(order, cents, idempotencyKey),
});
const desk = agent({ name: "desk", model: "openai/gpt-6.1-sol", instructions: "…", tools: [refund] });

const runtime = await createRuntime({ agents: [desk] });
const run = await runtime.run(desk, "Refund order 7");
const done = await runtime.resume(run.id, { [run.pending[0].id]: { approve: true } });
if (run.status === "SUCCEEDED") typeOf(run.output).is<string>(true);
if (done.status === "FAILED") typeOf(done.error.message).is<string>(true);

const researcher = agent({ name: "researcher", model: scriptedModel(["News."]) });
const writer = agent({ name: "writer", model: openai("local", { baseURL: "http://127.0.0.1/v1", api: "chat" }) });
const report = graph({
  name: "report",
  tasks: {
    sales: { effect: "read", execute: ({ input }) => db.sales(input) },
    news: { agent: researcher, input: ({ input }) => `News about ${input}` },
    draft: { after: ["sales", "news"], agent: writer, input: ({ results }) => brief(results.sales, results.news) },
  },
  merge: (results) => results.draft,
});
const reported = await runtime.run(report, "Europe");
if (reported.status === "SUCCEEDED") typeOf(reported.output).is<string>(true);

const ship = tool({
  name: "ship",
  description: "Send an order.",
  inputSchema: z.object({ order: z.int(), express: z.boolean().default(false) }),
  needsInput: z.object({ address: z.string() }),
  needsApproval: ({ express }) => express,
  reconcile: ({ order }) => (order > 0 ? { retry: true } : undefined),
  execute(args, { userInput }) {
    typeOf(args).is<{ order: number; express: boolean }>(true);
    typeOf(userInput).is<{ address: string }>(true);
    return { sent: true };
  },
  stopsRun: (result) => result.sent,
});
const model: Model = {
  id: "mine",
  async generate({ messages }, { onText }) {
    onText(messages[0].role);
    return { text: "", toolCalls: [], finishReason: "stop" };
  },
};
const triage = agent({
  name: "triage",
  model,
  inputSchema: z.object({ ticket: z.int() }),
  outputSchema: z.object({ urgent: z.boolean() }),
  tools: [ship, await mcp({ name: "files", command: "node", args: ["server.js"] })],
  agents: [desk, report, remoteAgent({ name: "billing", description: "Pays orders back." })],
  policies: { input: [policy({ name: "cards", rule: /\d{16}/, action: "redact" })] },
});
const triaged = await (await runtime.spawn(triage, { ticket: 7 })).result();
if (triaged.status === "SUCCEEDED") typeOf(triaged.output).is<{ urgent: boolean }>(true);
// @ts-expect-error: the input must fit the agent's schema
await runtime.run(triage, { ticket: "7" });
// @ts-expect-error: not an answer
await runtime.resume(run.id, { id: { approved: true } });

for await (const event of runtime.stream(triage, { ticket: 7 })) {
  if (event.type === "text.delta") typeOf(event.text).is<string>(true);
  if (event.type === "run.settled" && event.run.status === "SUCCEEDED")
    typeOf(event.run.output).is<{ urgent: boolean }>(true);
}

const nats = { servers: "nats://127.0.0.1:4222", namespace: "shop" };
for (const store of [sqliteStore("runs.db"), memoryStore(), natsStore(nats)]) {
  const served = await createRuntime({ agents: [triage], store, transport: natsTransport(nats), workers: 4 });
  typeOf((await serve(served, { port: 0 })).url).is<string>(true);
}

export { crashTest, runMachine, TroupeError };
