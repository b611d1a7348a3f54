import { Hono } from "hono";
import { agent, createRuntime } from "troupe";
import { createApp, type Principal, serve } from "troupe/server";
import { scriptedModel } from "troupe/testing";

const desk = agent({ name: "desk", model: scriptedModel(() => "Order 7 is on its way.") });

// #region serve
const runtime = await createRuntime({ agents: [desk] });
const server = await serve(runtime); // 127.0.0.1, a free port and a new token

const response = await fetch(`${server.url}/v1/runs`, {
  method: "POST",
  headers: { authorization: `Bearer ${server.token}` },
  body: JSON.stringify({ agent: "desk", input: "Where is order 7?" }),
});
console.log(await response.json()); // the Run
// #endregion

// #region mount
const apiKeys = new Map<string | null, Principal>([
  ["customer-key", { userId: "customer-1" }],
  ["support-key", { userId: "support-1", scopes: ["runs:approve"] }],
]);
const authenticate = (request: Request) => apiKeys.get(request.headers.get("x-api-key"));

const app = new Hono().route("/agents", createApp(runtime, { authenticate }));
// #endregion

const own = await app.request("/agents/v1/runs", { headers: { "x-api-key": "customer-key" } });
console.log(await own.json()); // no runs: the one above is not this customer's

await server.close();
await runtime.close();
