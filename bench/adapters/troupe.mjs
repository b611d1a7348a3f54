// Troupe with its defaults, but for the limits that these workloads exceed. On SQLite that means an fsync per commit.
import * as troupe from "troupe";
import { z } from "zod";

const usage = { inputTokens: 1, outputTokens: 1 };

const fake = (model) => ({
  id: "mock",
  async generate({ messages, tools }, { onText }) {
    const results = messages.filter((m) => m.role === "tool");
    const {
      call,
      text = "",
      deltas = [],
    } = await model({ results: results.length, last: results.at(-1)?.content, tools: tools.length });
    for (const delta of deltas) onText(delta);
    const toolCalls = call ? [{ id: call.id, name: call.name, arguments: JSON.stringify(call.args) }] : [];
    return { text, toolCalls, finishReason: call ? "tool_calls" : "stop", usage };
  },
});

async function start(subject, { store, dir }) {
  const path = `${dir}/troupe.db`;
  const runtime = await troupe.createRuntime({
    agents: [subject],
    workers: 2000,
    maxQueued: 2000,
    store: store ? troupe.sqliteStore(path) : troupe.memoryStore(),
  });
  let reader; // a second connection: it sees the file's size, but not the writer's `synchronous`
  async function pragma(name) {
    if (name === "synchronous") return undefined;
    reader ??= new (await import("better-sqlite3")).default(path, { readonly: true });
    return reader.pragma(name, { simple: true });
  }
  const run = async (input) => {
    const { output, error, status } = await runtime.run(subject, input);
    return output ?? `${status}: ${error?.message}`;
  };
  return { runtime, run, pragma: store && pragma };
}

export async function agent({ system, tools, model, baseURL, maxSteps, ...where }) {
  const subject = troupe.agent({
    name: "bench",
    instructions: system,
    maxToolCalls: maxSteps,
    contextBudget: 10_000_000,
    model: baseURL ? troupe.openai("mock", { baseURL, apiKey: "none" }) : fake(model),
    tools: tools.map(({ schema, ...rest }) => troupe.tool({ ...rest, inputSchema: schema(z) })),
  });
  const { runtime, run, pragma } = await start(subject, where);
  async function stream(prompt, onDelta) {
    for await (const event of runtime.stream(subject, prompt)) if (event.type === "text.delta") onDelta(event.text);
  }
  return { run, stream, pragma };
}

export async function graph({ shape, size, node, ...where }) {
  const task = (i) => [`n${i}`, { execute: node, after: shape === "chain" && i ? [`n${i - 1}`] : [] }];
  const subject = troupe.graph({
    name: `bench${size}`,
    tasks: Object.fromEntries(Array.from({ length: size }, (_, i) => task(i))),
    merge: (results) => Object.values(results).reduce((a, b) => a + b, 0),
  });
  const { run, pragma } = await start(subject, where);
  return { run: () => run("go"), pragma };
}
