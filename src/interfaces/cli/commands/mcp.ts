import { spawn } from "node:child_process";
import { once } from "node:events";
import { Socket } from "node:net";
import { finished } from "node:stream/promises";
import type { Run } from "../../../../actors/index.ts";
import { TroupeError } from "../../../../machines/error.ts";
import { loadAgents } from "../project/agent-file.ts";
import { checkModels } from "../project/check-models.ts";
import { type RuntimeFlags, withRuntime } from "../project/open.ts";
import { storeArguments } from "../project/store-flags.ts";
import { commandLine } from "../terminal/command-line.ts";
import { EXIT, exitCodeOfSignal } from "../terminal/exit.ts";
import { onSignal } from "../terminal/signals.ts";

/** Set for the process that holds the agents: the descriptor on which it speaks the protocol. */
const CHANNEL = "TROUPE_MCP_CHANNEL";

interface McpFlags extends RuntimeFlags {
  readonly tenant?: string;
  readonly user?: string;
  readonly scope?: readonly string[];
}

export async function mcpCommand(file: string, flags: McpFlags): Promise<number> {
  if (flags.json) throw new TroupeError("INVALID_OPTION", "`troupe mcp` prints only the protocol. Leave out --json.");
  const fd = process.env[CHANNEL];
  if (fd === undefined) return relay();
  delete process.env[CHANNEL];
  return serve(file, flags, new Socket({ fd: Number(fd), allowHalfOpen: true }));
}

/**
 * The agents run in a second process, whose standard output is this one's standard error. Patching `process.stdout`
 * would miss loggers that write to the descriptor, and programs that a tool starts.
 */
async function relay(): Promise<number> {
  const child = spawn(process.execPath, [...process.execArgv, ...process.argv.slice(1)], {
    stdio: ["ignore", 2, 2, "pipe"],
    env: { ...process.env, [CHANNEL]: "3" },
  });
  // The child's exit code tells of whatever breaks the channel.
  const channel = (child.stdio[3] as Socket).on("error", () => {});
  process.stdin.pipe(channel).pipe(process.stdout, { end: false });
  onSignal((signal) => child.kill(signal));
  const [code, signal] = await once(child, "close");
  return code ?? exitCodeOfSignal(signal);
}

async function serve(file: string, flags: McpFlags, channel: Socket): Promise<number> {
  const stopped = new Promise((stop) => {
    channel.on("end", stop).on("error", stop);
    onSignal(stop);
  });
  const agents = await loadAgents(file);
  checkModels(agents, flags);
  const { serveOverStream } = await import("../../mcp/server.ts");
  const options = { tenantId: flags.tenant, userId: flags.user, scopes: flags.scope };
  const whereToAnswer = ({ id }: Run): string =>
    `by a person at a terminal in ${process.cwd()} with \`${commandLine("resume", [file, id], storeArguments(flags))}\``;

  await withRuntime(flags, { agents, file }, async (runtime) => {
    await serveOverStream(
      { runtime, agents: runtime.agents().filter(({ listed }) => listed), optionsFor: () => options, whereToAnswer },
      channel,
    );
    await stopped;
  });
  await finished(channel.end(), { readable: false }).catch(() => {});
  return EXIT.succeeded;
}
