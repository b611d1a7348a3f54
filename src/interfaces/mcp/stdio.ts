import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { getDefaultEnvironment, StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { deserializeMessage, serializeMessage } from "@modelcontextprotocol/sdk/shared/stdio.js";
import type { JSONRPCMessage } from "@modelcontextprotocol/sdk/types.js";
import { withoutUndefined } from "../../base/validate.ts";
import { Disconnected } from "./failure.ts";
import { markIncoming, unmarkOutgoing } from "./long-integers.ts";
import type { StdioConfig } from "./options.ts";
import { guardGroup, unrefChild } from "./process-group.ts";
import { type McpTransport, pollOnce } from "./transport.ts";

/** How much of the end of a server's standard error is kept, to say why it stopped. */
const STDERR_TAIL_CHARS = 2000;

export function stdioTransport(config: StdioConfig): McpTransport {
  const { command, args, cwd, maxMessageBytes } = config;
  const env = { ...getDefaultEnvironment(), ...withoutUndefined(config.env) } as Record<string, string>;
  // Windows has no process groups, and the SDK knows how to start its `.cmd` files.
  if (process.platform === "win32")
    return new StdioClientTransport({ command, args, cwd, env, maxBufferSize: maxMessageBytes });
  return new ProcessGroupTransport(config, env);
}

/** Runs the server in a process group of its own. The SDK's transport would end `npx`, and leave the server running. */
class ProcessGroupTransport implements McpTransport {
  onclose?: () => void;
  onmessage?: (message: JSONRPCMessage) => void;
  readonly #config: StdioConfig;
  readonly #env: Record<string, string>;
  readonly #line: Buffer[] = [];
  #lineBytes = 0;
  #child: ChildProcessWithoutNullStreams | undefined;
  #endGroup: (() => Promise<void>) | undefined;
  #closing: Promise<void> | undefined;
  #ending = "";
  #stderr = "";

  constructor(config: StdioConfig, env: Record<string, string>) {
    this.#config = config;
    this.#env = env;
  }

  get exitReason(): string {
    const stderr = this.#stderr.trim();
    // Quoted as JSON, which spells out a terminal's control characters.
    return this.#ending + (stderr && ` Its standard error ends: ${JSON.stringify(stderr)}.`);
  }

  async start(): Promise<void> {
    const { command, args, cwd, closeGraceMs } = this.#config;
    const child = spawn(command, args, { cwd, env: this.#env, detached: true });
    if (child.pid === undefined) throw (await once(child, "error"))[0];
    this.#child = child;
    this.#endGroup = guardGroup(child.pid, closeGraceMs);
    unrefChild(child);
    // `send` hears of a failed write through its callback.
    child.stdin.on("error", () => {});
    child.stdout.on("data", (chunk: Buffer) => this.#read(chunk));
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-STDERR_TAIL_CHARS);
    });
    child.on("exit", (code, signal) => {
      if (code || !this.#closing) this.#ending ||= ` It exited with ${signal ?? `code ${code}`}.`;
      void this.close();
    });
  }

  send(message: JSONRPCMessage): Promise<void> {
    return new Promise((resolve, reject) => {
      if (!this.#child || this.#closing) return reject(new Disconnected());
      // A line that was not written to its end cannot have been acted on.
      this.#child.stdin.write(unmarkOutgoing(serializeMessage(message)), (error) => {
        if (!error) return resolve();
        reject((error as NodeJS.ErrnoException).code === "EPIPE" ? new Disconnected() : error);
      });
    });
  }

  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    this.#child?.stdin.end();
    await this.#endGroup?.();
    // A result written just before the exit may still be in the pipe.
    await pollOnce();
    for (const pipe of this.#child?.stdio ?? []) pipe?.destroy();
    this.onclose?.();
  }

  #read(chunk: Buffer): void {
    const { maxMessageBytes } = this.#config;
    for (let from = 0; from < chunk.length && this.#lineBytes <= maxMessageBytes; ) {
      const end = chunk.indexOf("\n", from) + 1;
      const piece = chunk.subarray(from, end || undefined);
      from += piece.length;
      this.#line.push(piece);
      this.#lineBytes += piece.length;
      if (this.#lineBytes > maxMessageBytes) {
        this.#ending ||= ` It sent a message over maxMessageBytes (${maxMessageBytes}).`;
        void this.close();
      } else if (end > 0) this.#endLine();
    }
  }

  #endLine(): void {
    const line = Buffer.concat(this.#line.splice(0)).toString();
    this.#lineBytes = 0;
    try {
      this.onmessage?.(deserializeMessage(markIncoming(line)));
    } catch {
      // Servers do print banners to standard output. Such a line is skipped.
    }
  }
}
