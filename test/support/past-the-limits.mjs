// Goes past each stated limit in turn, in one process, and prints what each attempt came to as a line of JSON.
import { once } from "node:events";
import { truncateSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { agent, createRuntime, graph, memoryStore, openai, tool } from "troupe";
import { serve } from "troupe/server";
import { scriptedModel } from "troupe/testing";

const MIB = 2 ** 20;
const DEEP = `${"[".repeat(100_000)}${"]".repeat(100_000)}`;

const calling = (name, args = {}) =>
  scriptedModel([{ toolCalls: [{ name, args }] }, ({ messages }) => messages.at(-1).content]);
const using = (name, options) => agent({ name, model: calling("t"), tools: [tool({ name: "t", ...options })] });

function* forEver(chunk) {
  while (true) yield chunk;
}

const provider = createServer((request, response) => {
  const kind = request.url.split("/")[1];
  const event = `data: ${JSON.stringify({ choices: [{ delta: { content: "x".repeat(65_536) } }] })}\n\n`;
  response.setHeader("content-type", kind === "body" ? "application/json" : "text/event-stream");
  Readable.from(forEver(kind === "stream" ? event : "data: ".repeat(10_000))).pipe(response);
});
await once(provider.listen(0, "127.0.0.1"), "listening");
const endless = (name) =>
  agent({
    name,
    model: openai("m", { baseURL: `http://127.0.0.1:${provider.address().port}/${name}`, stream: name !== "body" }),
  });

const echo = agent({ name: "echo", model: scriptedModel(["Hello."]) });
const mirror = agent({ name: "mirror", model: calling("mirror", { input: "Again" }), agents: () => [mirror] });
const fanOut = (name, length, task) =>
  graph({ name, tasks: { all: { each: () => Array(length).fill("x"), ...task } } });
const agents = [
  echo,
  mirror,
  endless("body"),
  endless("stream"),
  endless("line"),
  using("outside", { external: true }),
  using("deep", { execute: () => JSON.parse(DEEP) }),
  using("long", { execute: () => "x".repeat(32 * MIB) }),
  fanOut("tasks", 100_001, { execute: () => 1 }),
  fanOut("children", 101, { agent: echo }),
];

// Counts that take seconds to reach are lowered. Every limit in bytes or levels is the default.
const settings = { store: memoryStore(), logLevel: "silent", modelRetries: 0, drainMs: 0 };
const runtime = await createRuntime({ agents, maxChildren: 100, ...settings });
const server = await serve(runtime);

async function post(body) {
  const headers = { authorization: `Bearer ${server.token}` };
  return (await fetch(`${server.url}/v1/runs`, { method: "POST", headers, body, duplex: "half" })).json();
}

const attempts = {
  input: () => runtime.run(echo, "x".repeat(32 * MIB + 1)),
  deepInput: () => runtime.run(echo, JSON.parse(DEEP)),
  async answer() {
    const { id, pending } = await runtime.run("outside", "Go");
    return runtime.resume(id, { [pending[0].id]: { result: "x".repeat(32 * MIB) } });
  },
  endlessBody: () => post(Readable.from(forEver(Buffer.alloc(MIB, " ")))),
  deepBody: () => post(`{"agent":"echo","input":${DEEP}}`),
  endlessReply: () => runtime.run("body", "Go"),
  endlessStream: () => runtime.run("stream", "Go"),
  endlessLine: () => runtime.run("line", "Go"),
  deepResult: () => runtime.run("deep", "Go"),
  longResult: () => runtime.run("long", "Go"),
  tasks: () => runtime.run("tasks", "Go"),
  children: () => runtime.run("children", "Go"),
  depth: () => runtime.run(mirror, "Go"),
  async file() {
    writeFileSync("huge.txt", "");
    truncateSync("huge.txt", 1024 * MIB);
    return (await runtime.knowledge("manual").add("huge.txt"))[0];
  },
  async queue() {
    const stuck = using("stuck", { effect: "read", execute: (_, { signal }) => once(signal, "abort") });
    const busy = await createRuntime({
      ...settings,
      store: memoryStore(),
      agents: [stuck],
      workers: 1,
      maxQueued: 1000,
    });
    await Promise.all(Array.from({ length: 1001 }, () => busy.spawn(stuck, "Go")));
    return busy.run(stuck, "Go").finally(() => busy.close());
  },
  afterwards: () => post('{"agent":"echo","input":"Hi"}'),
};

for (const [name, attempt] of Object.entries(attempts)) {
  const { error, status, output } = await attempt().catch((error) => ({ error }));
  const outcome = error ? `${error.code}: ${error.message}` : `${status}: ${output.slice(-300)}`;
  console.log(JSON.stringify([name, outcome]));
}

await server.close();
await runtime.close();
provider.close().closeAllConnections();
