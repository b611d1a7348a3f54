import { fileURLToPath } from "node:url";
import { agent, createRuntime } from "troupe";
import { mcp } from "troupe/mcp";
import { scriptedModel } from "troupe/testing";

// npm install @modelcontextprotocol/server-filesystem
const server = fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-filesystem/dist/index.js"));
const files = await mcp({
  name: "files",
  command: "node",
  args: [server, "."],
  include: ["list_directory", "write_file"],
  tools: { list_directory: { effect: "read" }, write_file: { needsApproval: true } },
});
const model = scriptedModel([{ toolCalls: [{ name: "files_list_directory", args: { path: "." } }] }, "Listed."]);
const clerk = agent({ name: "clerk", model, tools: [files] });

const runtime = await createRuntime({ agents: [clerk] });
console.log((await runtime.run(clerk, "What files are here?")).output);
await runtime.close(); // ends the server too
