import { Agent } from "@mastra/core/agent";
import { createTool } from "@mastra/core/tools";
import { createStep, createWorkflow } from "@mastra/core/workflows";
import { z } from "zod";
import { languageModel } from "./ai-model.mjs";

// Registers with a Mastra instance on a libSQL file; returns a PRAGMA reader on Mastra's own client.
async function register(dir, config) {
  const [{ Mastra }, { LibSQLStore }] = await Promise.all([import("@mastra/core/mastra"), import("@mastra/libsql")]);
  const storage = new LibSQLStore({ id: "bench", url: `file:${dir}/bench.db` });
  const mastra = new Mastra({ ...config, storage, logger: false });
  await mastra.getStorage().init();
  return async (name) => (await storage.client.execute(`PRAGMA ${name}`)).rows[0][0];
}

// No store: a plain Agent. Store: an Agent with Memory that saves messages at each step.
// Store and `recoverable`: createDurableAgent with crash recovery on, which checkpoints the run itself.
export async function agent({ system, tools, maxSteps, store, recoverable, delta, dir, ...source }) {
  const memory = store && !recoverable ? new (await import("@mastra/memory")).Memory() : undefined;
  let agent = new Agent({
    id: "bench",
    name: "bench",
    instructions: system,
    memory,
    model: await languageModel(source),
    tools: Object.fromEntries(
      tools.map((t) => [
        t.name,
        createTool({ id: t.name, description: t.description, inputSchema: t.schema(z), execute: t.execute }),
      ]),
    ),
  });
  if (recoverable)
    agent = (await import("@mastra/core/agent/durable")).createDurableAgent({
      agent,
      maxSteps,
      storageVersion: delta ? 2 : 1,
    });
  const pragma =
    store && (await register(dir, { agents: { agent }, recovery: { durableAgents: recoverable ? "auto" : "off" } }));
  const options = () => ({
    maxSteps,
    ...(memory && { savePerStep: true, memory: { thread: crypto.randomUUID(), resource: "user" } }),
  });
  return {
    pragma,
    run: async (prompt) => (await agent.generate(prompt, options())).text,
    async stream(prompt, onDelta) {
      const result = await agent.stream(prompt, options());
      for await (const text of (recoverable ? result.output : result).textStream) onDelta(text);
      if (recoverable) result.cleanup();
    },
  };
}

export async function graph({ shape, size, node, store, delta, dir }) {
  const io = { inputSchema: z.object({ sum: z.number() }), outputSchema: z.object({ sum: z.number() }) };
  const steps = Array.from({ length: size }, (_, i) =>
    createStep({ id: `n${i}`, ...io, execute: async ({ inputData }) => ({ sum: inputData.sum + node() }) }),
  );
  const flow = createWorkflow({ id: "bench", ...io, options: { storageVersion: delta ? 2 : 1 } });
  if (shape === "chain") for (const step of steps) flow.then(step);
  else
    flow
      .parallel(steps)
      .map(async ({ inputData }) => ({ sum: Object.values(inputData).reduce((a, b) => a + b.sum, 0) }));
  flow.commit();
  const pragma = store && (await register(dir, { workflows: { flow } }));
  return { pragma, run: async () => (await (await flow.createRun()).start({ inputData: { sum: 0 } })).result?.sum };
}
