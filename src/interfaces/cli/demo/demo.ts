import { fork } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { commandLine, shortPath } from "../terminal/command-line.ts";
import { EXIT, exitCodeOfSignal } from "../terminal/exit.ts";
import { print } from "../terminal/output.ts";
import { onSignal } from "../terminal/signals.ts";

/** The demo runs the very file that it tells users to try on a real model. */
export const DESK_FILE = fileURLToPath(new URL("../../../../../examples/refund-desk.ts", import.meta.url));

export const REQUEST = "Order 7 arrived broken. Please refund it.";

/** What a desk process tells the demo: a line to show, or that the money has just moved. */
export type DeskReport = { readonly line: string } | { readonly paid: true };

export async function demoCommand({ studio }: { readonly studio?: boolean }): Promise<number> {
  if (studio) return (await import("./scene.ts")).showScene();
  const folder = mkdtempSync(join(tmpdir(), "troupe-demo-"));
  const stop = new AbortController();
  onSignal((signal) => stop.abort(signal));
  try {
    await tellStory(folder, stop.signal);
    return EXIT.succeeded;
  } catch (error) {
    if (stop.signal.aborted) return exitCodeOfSignal(stop.signal.reason);
    throw error;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

async function tellStory(folder: string, signal: AbortSignal): Promise<void> {
  print("\nA refund desk is killed in the middle of a payment", "bold");
  print("The model is scripted, so this needs no API key. The rest is real:", "dim");
  print("two processes, a SQLite store, a ledger file and a SIGKILL.", "dim");

  await runDeskProcess("first", folder, signal, (pid) => {
    print(`\n1. Process ${pid} takes a request`, "bold");
    print(`   Customer: “${REQUEST}”`);
  });
  print("   The money has moved, and the store does not know it.");
  print("   Starting over would pay twice. Giving up would lose the run.");

  await runDeskProcess("second", folder, signal, (pid) =>
    print(`\n3. Process ${pid} opens the same store and takes the run over, unasked`, "bold"),
  );

  const payments = readFileSync(join(folder, "ledger.jsonl"), "utf8").trim().split("\n");
  print("\n4. The ledger", "bold");
  for (const payment of payments) print(`   ${payment}`);
  if (payments.length !== 1) throw new Error(`The ledger should hold one payment, and holds ${payments.length}.`);
  print("   One crash, one payment. No finished step ran again.", ["bold", "green"]);

  print("\nRun the same desk on a real model, and approve the refund yourself:", "bold");
  print("   export OPENAI_API_KEY=...");
  print(`   ${commandLine("run", [shortPath(DESK_FILE), "Refund order 7"])}`, "cyan");
  print("For another OpenAI-compatible server, also set OPENAI_BASE_URL and MODEL.\n", "dim");
}

/** Runs one desk process to its end, and kills it if it says that it has just paid. */
function runDeskProcess(
  which: "first" | "second",
  cwd: string,
  signal: AbortSignal,
  introduce: (pid?: number) => void,
): Promise<void> {
  signal.throwIfAborted();
  // tsx would leave its cache behind.
  const env = { ...process.env, TSX_DISABLE_CACHE: "1" };
  const desk = fork(new URL("./desk-process.js", import.meta.url), [which], { cwd, env });
  signal.addEventListener("abort", () => desk.kill("SIGKILL"));
  introduce(desk.pid);
  desk.on("message", (report: DeskReport) => {
    if ("line" in report) return print(`   ${report.line}`);
    desk.kill("SIGKILL");
    print(`\n2. kill -9 ${desk.pid}`, ["bold", "red"]);
  });
  return new Promise((resolve, reject) => {
    desk.on("error", reject).on("close", (code, killer) => {
      const isAsPlanned = !signal.aborted && (which === "first" ? killer === "SIGKILL" : code === 0);
      if (isAsPlanned) resolve();
      else reject(new Error(`The demo's ${which} process ended unexpectedly (${killer ?? `exit code ${code}`}).`));
    });
  });
}
