import { agent, createRuntime, memoryStore } from "troupe";
import { scriptedModel } from "troupe/testing";

const model = scriptedModel(["We open at nine."]);

// #region cache
const desk = agent({ name: "desk", model, cache: { ttlMs: 10 * 60_000 } });
const runtime = await createRuntime({ agents: [desk], store: memoryStore() });

await runtime.run(desk, "When do you open?", { userId: "user-1" });
const again = await runtime.run(desk, "When do you open?", { userId: "user-1" });

console.log(again.steps.find(({ name }) => name === "check_cache")?.note); // hit: the answer of run_…
// #endregion

await runtime.close();
