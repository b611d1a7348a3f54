// What a remote call costs, against a bare NATS request plus the same run made locally. Build first.

import { fork } from "node:child_process";
import { once } from "node:events";
import { connect } from "nats";
import { agent, createRuntime, type Model, memoryStore, remoteAgent } from "../../dist/src/index.js";
import { natsTransport } from "../../dist/src/interfaces/nats/index.js";
import { natsServer } from "../../test/support/nats-process.ts";
import { median } from "./measure.ts";

const ROUNDS = 9;
const CALLS_PER_ROUND = 500;

// The quickest run that there is leaves the transport's share at its largest.
const model: Model = { id: "instant", generate: async () => ({ text: "Hello.", toolCalls: [], finishReason: "stop" }) };
const greeter = (name: string): ReturnType<typeof agent> => agent({ name, model });

async function serve(servers: string): Promise<void> {
  await createRuntime({ agents: [greeter("far")], store: memoryStore(), transport: natsTransport({ servers }) });
  const bare = await connect({ servers, noAsyncTraces: true });
  bare.subscribe("echo", { callback: (_, message) => void message.respond(message.data) });
  await bare.flush();
  process.send?.("ready");
}

async function measure(servers: string): Promise<void> {
  const agents = [greeter("near"), remoteAgent({ name: "far" })];
  const runtime = await createRuntime({ agents, store: memoryStore(), transport: natsTransport({ servers }) });
  const bare = await connect({ servers, noAsyncTraces: true });
  const calls = [() => bare.request("echo", "Hi"), () => runtime.run("near", "Hi"), () => runtime.run("far", "Hi")];
  const times = calls.map((): number[] => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, call] of calls.entries()) {
      const began = performance.now();
      for (let n = 0; n < CALLS_PER_ROUND; n++) await call();
      times[index]?.push((performance.now() - began) / CALLS_PER_ROUND);
    }
  }
  const [request = 0, local = 0, remote = 0] = times.map((all) => median(all));
  console.log(
    `bare request ${request.toFixed(3)} ms, local run ${local.toFixed(3)} ms, remote run ${remote.toFixed(3)} ms`,
  );
  console.log(`remote / (bare + local) = ${(remote / (request + local)).toFixed(2)}`);
  await Promise.all([runtime.close(), bare.close()]);
}

async function main(): Promise<void> {
  const server = await natsServer();
  const service = fork(import.meta.filename, [server.url]);
  try {
    await once(service, "message");
    await measure(server.url);
  } finally {
    service.kill();
    await server.remove();
  }
}

await (process.argv[2] ? serve(process.argv[2]) : main());
