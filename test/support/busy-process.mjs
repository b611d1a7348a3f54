// Makes a write large enough for the store's thread, and then ends in the way that `ending` names.
import { setTimeout as sleep } from "node:timers/promises";
import { agent, createRuntime, sqliteStore } from "troupe";
import { scriptedModel } from "troupe/testing";

const { file, ending } = JSON.parse(process.argv[2]);
const desk = agent({ name: "desk", model: scriptedModel(() => "Done.") });
const runtime = await createRuntime({ agents: [desk], store: sqliteStore(file) });
const { output } = await runtime.run(desk, "x".repeat(300_000), { id: `large-${process.pid}` });
if (output !== "Done.") process.exit(1);

if (ending === "exit") {
  process.send("ready");
  await new Promise((resolve) => process.once("message", resolve));
  for (const input of ["a", "b"]) void runtime.run(desk, input);
  await sleep(50);
  process.exit(0);
}
