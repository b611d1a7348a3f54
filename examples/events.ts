import { agent, createRuntime } from "troupe";
import { scriptedModel } from "troupe/testing";

const desk = agent({ name: "desk", model: scriptedModel([{ deltas: ["It has ", "shipped."] }]) });
const runtime = await createRuntime({ agents: [desk] });

for await (const event of runtime.stream(desk, "Where is order 7?")) {
  if (event.type === "text.delta") process.stdout.write(event.text);
  if (event.type === "run.settled") console.log(`\n${event.run.status}`);
}
