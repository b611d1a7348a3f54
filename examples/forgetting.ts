import { agent, createRuntime } from "troupe";
import { scriptedModel } from "troupe/testing";

const desk = agent({ name: "desk", model: scriptedModel(["Noted."]) });
const runtime = await createRuntime({ agents: [desk] });
await runtime.run(desk, "I have moved.", { userId: "ann" });

const { deleted, kept } = await runtime.forget.user("ann");
console.log(deleted.length, kept); // 1 []
