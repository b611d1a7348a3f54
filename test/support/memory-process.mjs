import { agent, createRuntime, sqliteStore } from "troupe";
import { scriptedModel } from "troupe/testing";
import { clerk } from "./remembering.mjs";

// A script that never closes its runtime. With `dies`, it is killed once it has its answer and the evaluation has begun.
const { path, dies } = JSON.parse(process.argv[2]);
process.disconnect();
const before = async (job) => {
  if (job === "evaluation" && dies) await answered.then(() => process.kill(process.pid, "SIGKILL"));
};
const memory = { culture: true, model: clerk({ before }) };
const desk = agent({ name: "desk", model: scriptedModel(["Hi."]), memory });
const runtime = await createRuntime({ agents: [desk], store: sqliteStore(path) });
const answered = runtime.run(desk, "memory<Likes tea> culture<Shops shut at six>", { id: "first", userId: "ann" });
