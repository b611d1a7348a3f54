import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { agent, createRuntime } from "troupe";
import { scriptedModel } from "troupe/testing";

const server = fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-filesystem/dist/index.js"));
const folder = mkdtempSync(join(tmpdir(), "notes-"));
const write = { name: "files_write_file", args: { path: join(folder, "7.txt"), content: "Refunded." } };
const model = scriptedModel([{ toolCalls: [write] }, "Noted."]);

// #region connect
import { mcp } from "troupe/mcp";

const files = await mcp({
  name: "files",
  command: "node",
  args: [server, folder],
  include: ["read_text_file", "write_file"],
  tools: {
    read_text_file: { effect: "read" },
    write_file: { needsApproval: true },
  },
});
const clerk = agent({ name: "clerk", model, tools: [files] });

const runtime = await createRuntime({ agents: [clerk] });
const run = await runtime.run(clerk, "Note that order 7 was refunded.", { onPending: () => ({ approve: true }) });
console.log(run.output);
await runtime.close(); // ends the server too
// #endregion
