import { ConsoleSpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { agent, createRuntime } from "troupe";
import { scriptedModel } from "troupe/testing";

// Register the SDK before you create the runtime. In production, use your collector's exporter.
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(new ConsoleSpanExporter())] }).register();

const desk = agent({ name: "desk", model: scriptedModel(["It ships today."]) });
const runtime = await createRuntime({ agents: [desk] });
await runtime.run(desk, "Where is my order?");
