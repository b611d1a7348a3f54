// `npx tsx scripts/one-run.mjs`: lists the source files whose functions one run with one tool call executes.
import { Session } from "node:inspector/promises";

const session = new Session();
session.connect();
await session.post("Profiler.enable");
await session.post("Profiler.startPreciseCoverage", { callCount: true });

const { agent, createRuntime, memoryStore, tool } = await import("../src/index.ts");
const { scriptedModel } = await import("../src/interfaces/testing/index.ts");
const model = scriptedModel([{ toolCalls: [{ name: "refund" }] }, "Refunded."]);
const desk = agent({ name: "desk", model, tools: [tool({ name: "refund", execute: () => "paid" })] });
const runtime = await createRuntime({ agents: [desk], store: memoryStore(), logLevel: "silent" });

await session.post("Profiler.takePreciseCoverage");
const { status } = await runtime.run(desk, "Refund order 7");
const { result } = await session.post("Profiler.takePreciseCoverage");
await runtime.close();
if (status !== "SUCCEEDED") throw new Error(`The run is ${status}.`);

const root = new URL("../", import.meta.url).href;
const files = result
  .filter(({ url, functions }) => url.endsWith(".ts") && functions.some(({ ranges }) => ranges[0].count > 0))
  .map(({ url }) => url.slice(root.length));
console.log(files.sort().join("\n"));
