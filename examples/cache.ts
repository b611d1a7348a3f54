import { agent, createRuntime, memoryStore } from "troupe";
import { scriptedModel } from "troupe/testing";

const model = scriptedModel(["We open at nine."]);
const desk = agent({ name: "desk", model, cache: { ttlMs: 600_000 } });

const runtime = await createRuntime({ agents: [desk], store: memoryStore() });
await runtime.run(desk, "When do you open?", { userId: "ann" });
await runtime.run(desk, "When do you open?", { userId: "ann" });
console.log(model.requests.length); // 1
