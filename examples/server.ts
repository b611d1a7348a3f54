// #region serve
import { agent, createRuntime } from "troupe";
import { serve } from "troupe/server";
import { scriptedModel } from "troupe/testing";

const desk = agent({ name: "desk", model: scriptedModel(["It is on its way."]) });
const runtime = await createRuntime({ agents: [desk] });
const server = await serve(runtime); // 127.0.0.1, a free port and a new token

const response = await fetch(`${server.url}/v1/runs`, {
  method: "POST",
  headers: { authorization: `Bearer ${server.token}` },
  body: JSON.stringify({ agent: "desk", input: "Where is order 7?" }),
});
console.log(await response.json()); // { id: "run_…", agent: "desk", status: "SUCCEEDED", … }
await server.close();

// #endregion

// #region mount
import { Hono } from "hono";
import { createApp, type Principal } from "troupe/server";

const apiKeys = new Map<string | null, Principal>([
  ["key-1", { userId: "ann" }],
  ["key-2", { userId: "manager", scopes: ["runs:approve"] }],
]);
const authenticate = (request: Request) => apiKeys.get(request.headers.get("x-api-key"));
const app = new Hono().route("/agents", createApp(runtime, { authenticate }));
// #endregion

const own = await app.request("/agents/v1/runs", { headers: { "x-api-key": "key-1" } });
// The run above is not Ann's.
console.log(await own.json()); // { runs: [] }
await runtime.close();
