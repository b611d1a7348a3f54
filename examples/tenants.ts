// #region server
import { agent, createRuntime, type Run, tool } from "troupe";
import { createApp, type Principal } from "troupe/server";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const usage = { inputTokens: 900, outputTokens: 40, costUsd: 0.002 };
const model = scriptedModel([
  { toolCalls: [{ name: "refund", args: { order: "7" } }], usage },
  { text: "Refunded.", usage },
]);
const exportOrders = tool({ name: "export_orders", effect: "read", execute: () => "order,total\n7,12.00" });
const plans = new Map<string | undefined, string>([["acme", "pro"]]);

const refund = tool({
  name: "refund",
  inputSchema: z.object({ order: z.string() }),
  needsApproval: true,
  once: ({ order }) => order, // once in each tenant
  execute: ({ order }, { tenantId }) => `Paid order ${order} from the account of ${tenantId}.`,
});

const desk = agent({
  name: "desk",
  model,
  tools: ({ tenantId }) => (plans.get(tenantId) === "pro" ? [refund, exportOrders] : [refund]),
  knowledge: ["manual", { name: "terms", perTenant: true }],
});

const apiKeys = new Map<string | null, Principal>([
  ["key-1", { tenantId: "acme", userId: "ann" }],
  ["key-2", { tenantId: "acme", userId: "boss", scopes: ["runs:approve"] }],
  ["key-3", { tenantId: "globex", userId: "boss", scopes: ["runs:approve"] }],
]);

const runtime = await createRuntime({
  agents: [desk],
  limits: ({ tenantId }) => [{ key: `tenant:${tenantId}`, running: 4 }],
});
const app = createApp(runtime, {
  authenticate: (request) => apiKeys.get(request.headers.get("x-api-key")),
  authorize({ userId }, action, run) {
    if (action === "start") return run.id === undefined; // users choose no ids
    return action !== "answer" || run.userId !== userId; // nobody answers their own
  },
});
// #endregion

// #region knowledge
await runtime.knowledge("terms", { tenantId: "acme" }).addText("refunds", "Acme refunds orders within 30 days.");
// #endregion

function post(key: string, path: string, body: object): Response | Promise<Response> {
  return app.request(path, { method: "POST", headers: { "x-api-key": key }, body: JSON.stringify(body) });
}

const run = (await (await post("key-1", "/v1/runs", { agent: "desk", input: "Refund order 7" })).json()) as Run;
const answers = Object.fromEntries(run.pending.map(({ id }) => [id, { approve: true }]));
console.log((await post("key-3", `/v1/runs/${run.id}/resume`, { answers })).status); // 404: another tenant's
console.log((await post("key-2", `/v1/runs/${run.id}/resume`, { answers })).status); // 200

// #region forget
await runtime.forget.user("ann", { tenantId: "acme" });
await runtime.forget.tenant("acme");
// #endregion

await runtime.close();
