// An MCP server whose tools each misbehave in one way. Run as a script, it serves on stdio.
import { appendFileSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, ListToolsRequestSchema, McpError } from "@modelcontextprotocol/sdk/types.js";

const text = (text) => ({ content: [{ type: "text", text }] });

/** `state.tools` are names or whole definitions, listed two to a page. A tool with no part below says its name. */
export function bank(state, record) {
  const server = new Server({ name: "bank", version: "1" }, { capabilities: { tools: { listChanged: true } } });
  server.setRequestHandler(ListToolsRequestSchema, ({ params }) => {
    const from = Number(params?.cursor ?? 0);
    const page = state.tools.slice(from, from + 2).map((tool) => (tool.name ? tool : { name: tool }));
    return {
      tools: page.map((tool) => ({ inputSchema: { type: "object" }, ...tool })),
      nextCursor: state.endless || from + 2 < state.tools.length ? String(from + 2) : state.lastCursor,
    };
  });
  server.setRequestHandler(CallToolRequestSchema, async ({ params }, { signal, sendNotification }) => {
    const { name, arguments: args, _meta } = params;
    record(name);
    signal.addEventListener("abort", () => record(`cancelled ${name}`));
    if (name === "reply") return args;
    if (name === "raise") throw new McpError(args.code, "No.");
    if (name === "die") process.exit(3);
    if (name === "hang") await new Promise(() => {});
    if (name === "relist") {
      state.tools = args.tools;
      await sendNotification({ method: "notifications/tools/list_changed" });
    }
    for (let progress = 1; name === "slow" && progress <= args.steps && !signal.aborted; progress++) {
      await sleep(50);
      const params = { progressToken: _meta.progressToken, progress, total: args.steps };
      await sendNotification({ method: "notifications/progress", params });
    }
    return text(`ran ${name}`);
  });
  return server;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const state = JSON.parse(process.argv[2]);
  writeFileSync("pids", `${process.pid} ${process.ppid}`);
  console.log("A banner, where there should be none");
  if (state.stubborn) {
    process.on("SIGTERM", () => {});
    setInterval(() => {}, 1000);
  }
  if (!state.mute)
    await bank(state, (line) => appendFileSync("calls", `${line}\n`)).connect(new StdioServerTransport());
}
