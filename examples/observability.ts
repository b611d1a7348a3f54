// #region tracing
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { createInspector } from "@statelyai/inspect";
import { agent, createRuntime, memoryStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";

// Register the SDK before you create the runtime. In production, give it your collector's exporter.
const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();

const desk = agent({
  name: "desk",
  model: scriptedModel([{ toolCalls: [{ name: "find_order" }] }, "It ships today."]),
  tools: [tool({ name: "find_order", effect: "read", execute: () => "packed" })],
});
const runtime = await createRuntime({ agents: [desk], store: memoryStore() });
await runtime.run(desk, "Where is my order?");
await runtime.close();

for (const span of exporter.getFinishedSpans()) console.log(span.name);
// #endregion

// #region inspector
const { inspect } = createInspector({ send: (event) => console.log(JSON.stringify(event)) });
const inspected = await createRuntime({ agents: [desk], store: memoryStore(), inspect });
await inspected.run(desk, "Where is my order?");
await inspected.close();
// #endregion
