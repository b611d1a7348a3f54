// Is killed while its `notify` is under way, as the run pauses for an approval.
import { agent, createRuntime, sqliteStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";

const pay = tool({ name: "pay", needsApproval: true, execute: () => "Paid." });
const desk = agent({ name: "desk", tools: [pay], model: scriptedModel([{ toolCalls: [{ name: "pay" }] }]) });
const store = sqliteStore(JSON.parse(process.argv[2]).path);
const notify = () => process.kill(process.pid, "SIGKILL");
await (await createRuntime({ agents: [desk], store, notify, logLevel: "silent" })).run(desk, "Pay", { id: "r" });
