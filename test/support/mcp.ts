import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join, resolve } from "node:path";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { agent } from "troupe";
import { mcp } from "troupe/mcp";
import { scriptedModel } from "troupe/testing";
import { onTestFinished } from "vitest";
import { resultsSeenBy } from "./calls.ts";
import { bank } from "./mcp-bank.mjs";
import { scratchFolder, start } from "./world.ts";

export async function connect(options) {
  const warnings: string[] = [];
  const source = await mcp({ onWarning: (message) => warnings.push(message), ...options });
  onTestFinished(() => source.close());
  return Object.assign(source, { warnings, names: () => source.tools.map(({ name }) => name) });
}

/** An agent that makes whichever call it is asked to. */
export async function deskWith(...tools) {
  const model = scriptedModel([({ messages }) => ({ toolCalls: [JSON.parse(messages.at(-1).content)] }), "Done."]);
  const desk = agent({ name: "desk", model, tools });
  const runtime = await start({ agents: [desk] });
  const result = () => resultsSeenBy(model)[0];
  const run = (name, args = {}, options = {}) => runtime.run(desk, JSON.stringify({ name, args }), options);
  /** What the model is told, or else the kind of pause. */
  const call = async (...args) => (await run(...args)).pending[0]?.kind ?? result();
  return { runtime, model, run, call, result };
}

/** A zombie has ended, and only waits for init to notice. */
const isRunning = (pid) =>
  /^[^Z]/.test(spawnSync("ps", ["-o", "stat=", "-p", pid], { encoding: "utf8" }).stdout.trim());

/** The bank on stdio, started through a shell that stays as its parent. */
export function stdioBank(state) {
  const cwd = scratchFolder();
  const read = (file) => (existsSync(join(cwd, file)) ? readFileSync(join(cwd, file), "utf8").trim() : "");
  const server = [process.execPath, resolve("test/support/mcp-bank.mjs"), JSON.stringify(state)];
  return {
    options: { name: "bank", command: "sh", args: ["-c", '"$@"; exit $?', "sh", ...server], cwd, closeGraceMs: 100 },
    calls: () => read("calls").split("\n").filter(Boolean),
    running: () => read("pids").split(" ").map(isRunning),
  };
}

/** The bank on loopback HTTP. `intercept` may answer a request in its place. */
export async function httpBank(state) {
  const sessions = new Map();
  const calls: string[] = [];
  const server = createServer(async (request, response) => {
    world.authorization = request.headers.authorization;
    if (world.intercept?.(request, response)) return;
    const id = request.headers["mcp-session-id"];
    if (id && !sessions.has(id)) return void response.writeHead(state.goneStatus ?? 404).end();
    if (id) return sessions.get(id).handleRequest(request, response);
    world.handshakes++;
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      enableJsonResponse: state.json,
      onsessioninitialized: (id) => void sessions.set(id, transport),
      onsessionclosed: (id) => void sessions.delete(id),
    });
    await bank(state, (line) => calls.push(line)).connect(transport);
    await transport.handleRequest(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  const world = {
    options: { name: "bank", url: `http://127.0.0.1:${port}/mcp` },
    calls: () => calls,
    sessions,
    handshakes: 0,
    authorization: undefined,
    intercept: undefined,
    stop() {
      sessions.clear();
      server.close();
      server.closeAllConnections();
    },
    restart: () => once(server.listen(port, "127.0.0.1"), "listening"),
  };
  onTestFinished(world.stop);
  return world;
}
