import { agent, createRuntime, memoryStore } from "troupe";
import { scriptedModel } from "troupe/testing";

const model = scriptedModel(["Green tea, as usual?"]);
const extractor = scriptedModel(['{"found":[]}']); // stands in for a small, cheap model
const shop = agent({ name: "shop", model, memory: { model: extractor } });

const runtime = await createRuntime({ agents: [shop], store: memoryStore() });
await runtime.memory.add({ agent: shop, userId: "ann" }, { text: "Drinks green tea." });
await runtime.run(shop, "I need more tea.", { userId: "ann" });
console.log(model.requests[0].messages[0].content); // Memories … Drinks green tea. …
