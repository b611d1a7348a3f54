// A user's script, which makes one run with an MCP tool and then ends as it is told to.
import { agent, createRuntime, memoryStore } from "troupe";
import { mcp } from "troupe/mcp";
import { scriptedModel } from "troupe/testing";

const { options, ending } = JSON.parse(process.argv[2]);
const model = scriptedModel([{ toolCalls: [{ name: "bank_pay" }] }, "Done."]);
const desk = agent({ name: "desk", model, tools: [await mcp(options)] });
const runtime = await createRuntime({ agents: [desk], store: memoryStore() });
await runtime.run(desk, "Pay");
if (ending === "close") await runtime.close();
if (ending === "exit") process.exit(0);
if (ending === "SIGKILL") process.kill(process.pid, ending);
