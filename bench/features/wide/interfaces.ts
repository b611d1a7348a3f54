import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { mcp } from "../../../dist/src/interfaces/mcp/index.js";
import { desk, model, prose, sound, talker } from "../desk.ts";
import { inTurn, times } from "../measure.ts";
import { type Cases, readAll } from "./world.ts";

const FILE_SERVER = fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-filesystem/dist/index.js"));
const HANDBOOK = join(import.meta.dirname, "handbook.ts");

export const interfaces: Cases = {
  "HTTP run: words": [
    20_000,
    async (size, world) => {
      const [ask, input] = [await world.overHttp(await world.open(desk())), prose(size)];
      return () => ask("/v1/runs", { agent: "desk", input });
    },
  ],
  "HTTP list: among runs": [
    1000,
    async (size, world) => {
      const ask = await world.overHttp(await world.withRuns(size));
      return () => inTurn(10, () => ask("/v1/runs"));
    },
  ],
  "HTTP get and events: turns": [
    100,
    async (size, world) => {
      const ask = await world.overHttp(await world.withRuns(1, size));
      return () => Promise.all([ask("/v1/runs/r0"), ask("/v1/runs/r0/events")]);
    },
  ],
  "HTTP stream: deltas": [
    2000,
    async (size, world) => {
      const ask = await world.overHttp(await world.open(desk({ model: talker(size) })));
      return () =>
        ask("/v1/chat/completions", { model: "desk", stream: true, messages: [{ role: "user", content: "Hi" }] });
    },
  ],
  "HTTP chat: earlier messages": [
    200,
    async (size, world) => {
      const ask = await world.overHttp(await world.open(desk()));
      const messages = times(size + 1, (n) => ({ role: n % 2 ? "assistant" : "user", content: prose(50, n) }));
      return () => ask("/v1/chat/completions", { model: "desk", messages });
    },
  ],
  "MCP call: words": [
    20_000,
    async (size, world) => {
      const ask = await world.overHttp(await world.open(desk()));
      const params = { name: "desk", arguments: { input: prose(size) } };
      return () => ask("/mcp", { jsonrpc: "2.0", id: 1, method: "tools/call", params });
    },
  ],
  "MCP server's tool: calls in one turn": [
    50,
    async (size, world) => {
      const files = await mcp({ name: "files", command: process.execPath, args: [FILE_SERVER, world.folder] });
      world.afterwards(() => files.close());
      const name = "files_list_allowed_directories";
      return world.oneRun({ model: model(1, size, () => name), tools: [files] });
    },
  ],
  "remote agent: runs at once": [
    50,
    async (size, world) => {
      const caller = await world.callerOf(desk({ model: model(4) }));
      return () => Promise.all(times(size, async () => sound(await caller.run("desk", "Hi"))));
    },
  ],
  "remote agent: words": [
    100_000,
    async (size, world) => {
      const [caller, input] = [await world.callerOf(desk()), prose(size)];
      return async () => sound(await caller.run("desk", input));
    },
  ],
  "remote agent: deltas": [
    2000,
    async (size, world) => {
      const caller = await world.callerOf(desk({ model: talker(size) }));
      return () => readAll(caller.stream("desk", "Hi"));
    },
  ],
  "CLI runs: among runs": [1000, (size, world) => world.withRuns(size).then(() => () => world.cli("runs"))],
  "CLI show: turns": [100, (size, world) => world.withRuns(1, size).then(() => () => world.cli("show", "r0"))],
  "CLI ingest: documents": [
    20,
    async (size, world) => {
      const files = times(size, (n) => join(world.folder, `${n}.md`));
      for (const [n, file] of files.entries()) writeFileSync(file, prose(500, n));
      return () => world.cli("ingest", HANDBOOK, ...files);
    },
  ],
};
