import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { scratchFolder } from "./world.ts";

const MAIN = resolve("dist/src/interfaces/cli/main.js");

/** A user's folder, with troupe and zod installed, no package.json and no API key. */
export function project(files: Record<string, string | Buffer> = {}, variables: Record<string, string> = {}) {
  const cwd = scratchFolder();
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(resolve("."), join(cwd, "node_modules/troupe"));
  symlinkSync(resolve("node_modules/zod"), join(cwd, "node_modules/zod"));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), text);
  }
  const env = { PATH: process.env.PATH, ...variables };

  function launch(command: string, args: string[], extra = {}) {
    const child = spawn(command, args, { cwd, env: { ...env, ...extra } });
    onTestFinished(() => void child.kill("SIGKILL"));
    const seen = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (seen[name] += text));
    child.stdin.on("error", () => {});
    const ended = once(child, "close").then(([code]) => ({ code, ...seen }));
    let read = 0;
    /** Waits for text that comes after the text last waited for. */
    const shows = (text: string) =>
      vi.waitFor(() => {
        const output = seen.stdout + seen.stderr;
        expect(output.slice(read)).toContain(text);
        read = output.indexOf(text, read) + text.length;
      }, 20_000);
    const feed = (input: string | Buffer = "") => {
      child.stdin.end(input);
      return ended;
    };
    return { child, ended, shows, feed };
  }
  const begin = (...args: string[]) => launch(process.execPath, [MAIN, ...args]);
  const has = (name: string) => existsSync(join(cwd, name));

  return {
    cwd,
    has,
    begin,
    troupe: (...args: string[]) => begin(...args).feed(),
    shell: (line: string, extra = {}) => launch("sh", ["-c", line], extra).feed(),
    /** Node cannot make a pseudo-terminal, and Python's standard library can. */
    atTerminal: (...args: string[]) =>
      launch("python3", ["-c", "import pty, sys; pty.spawn(sys.argv[1:])", process.execPath, MAIN, ...args]),
    ledger: () => {
      const lines = has("ledger.jsonl") ? readFileSync(join(cwd, "ledger.jsonl"), "utf8").trim().split("\n") : [];
      return lines.map((line) => JSON.parse(line));
    },
  };
}

/** An agent file whose model follows `script`. Its tool `pay` writes to the ledger, and takes `payOptions`. */
export const agentFile = (script: string, payOptions = "") => `
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { agent, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";
const pay = tool({
  name: "pay",
  inputSchema: z.object({ cents: z.int(), memo: z.string().optional() }),
  async execute(args) {
    appendFileSync("ledger.jsonl", JSON.stringify(args) + "\\n");
    console.log("paying");
    while (args.memo === "slow" && !existsSync("go")) await sleep(10);
    return "paid";
  },
  ${payOptions}
});
const paying = (cents, memo) => ({ toolCalls: [{ name: "pay", args: { cents, memo } }] });
const echo = ({ messages }) => JSON.stringify(messages.at(-1).content);
export const desk = agent({ name: "desk", tools: [pay], model: scriptedModel(await ${script}) });
`;

/** The command that the output offers under a label. */
export const offered = (output: string, label: string) => output.split(`${label}:\n`)[1].split("\n")[0].trim();
