#!/usr/bin/env node
import { Console } from "node:console";
import { statSync } from "node:fs";
import { CommanderError } from "commander";
import { isTroupeError, messageOf } from "../../../machines/error.ts";
import { createProgram } from "./program.ts";
import { EXIT, exitCodeOfError } from "./terminal/exit.ts";
import { jsonLine, note, print } from "./terminal/output.ts";

// Standard output is for results, whatever an agent file logs.
globalThis.console = new Console(process.stderr);
// A reader that goes away, as `head` does, is no reason to stop in the middle of a payment.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

function report(error: unknown): number {
  const isUsage = error instanceof CommanderError;
  if (isUsage && error.exitCode === 0) return EXIT.succeeded;
  const code = isTroupeError(error) ? error.code : isUsage ? "INVALID_OPTION" : "UNEXPECTED";
  const message = messageOf(error);
  if (process.argv.includes("--json")) print(jsonLine({ error: { code, message } }));
  // Commander has printed its own message.
  if (!isUsage) note(`troupe: ${message}`, "red");
  return exitCodeOfError(code);
}

const exitCode = await new Promise<number>((exit, fail) => {
  // A folder of that name is usually Python's. Variables that are set already win.
  if (statSync(".env", { throwIfNoEntry: false })?.isDirectory() === false) process.loadEnvFile();
  createProgram(exit).parseAsync().catch(fail);
}).catch(report);

// An agent file may hold sockets or timers open, so the process ends itself, once its output has gone out.
await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))));
process.exit(exitCode);
