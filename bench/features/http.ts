// What a run costs over HTTP, against the same run in process. Build first.
import { Agent, request } from "node:http";
import { createRuntime, memoryStore, type Run } from "../../dist/src/index.js";
import { serve } from "../../dist/src/interfaces/server/index.js";
import { median } from "./measure.ts";
import { toolLoop } from "./tool-loop.ts";

const ROUNDS = 15;
const RUNS_PER_ROUND = 200;
const MAX_EXTRA_MS = 1;

const runtime = await createRuntime({ agents: [toolLoop], store: memoryStore() });
const server = await serve(runtime);
const options = {
  method: "POST",
  agent: new Agent({ keepAlive: true }),
  headers: { authorization: `Bearer ${server.token}` },
};

// The client shares the server's process, so its work is counted too.
function overHttp(): Promise<unknown> {
  return new Promise((resolve, reject) => {
    request(`${server.url}/v1/runs`, options, (response) => {
      let text = "";
      response.setEncoding("utf8").on("data", (chunk) => {
        text += chunk;
      });
      response.on("end", () => resolve(JSON.parse(text)));
    })
      .on("error", reject)
      .end(JSON.stringify({ agent: toolLoop.name, input: "Go" }));
  });
}

const calls = [() => runtime.run(toolLoop, "Go"), overHttp];
const times = calls.map((): number[] => []);
for (let round = 0; round < ROUNDS; round++) {
  for (const [index, call] of calls.entries()) {
    const began = performance.now();
    for (let n = 0; n < RUNS_PER_ROUND; n++) {
      if (((await call()) as Run).status !== "SUCCEEDED") throw new Error("A run did not succeed.");
    }
    times[index]?.push((performance.now() - began) / RUNS_PER_ROUND);
  }
}
await server.close();
await runtime.close();

const [local = 0, http = 0] = times.map((all) => median(all));
console.log(
  `in process ${local.toFixed(2)} ms, over HTTP ${http.toFixed(2)} ms, extra ${(http - local).toFixed(2)} ms`,
);
if (http - local > MAX_EXTRA_MS) process.exitCode = 1;
