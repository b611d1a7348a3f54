import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { agent, tool } from "troupe";
import { scriptedModel } from "troupe/testing";

const BLOCK_MS = 900;

/** What every process's desk has done in `folder`: tool calls, and requests to the "model". */
export function readLedger(folder, name) {
  const lines = readFileSync(join(folder, "ledger"), { encoding: "utf8", flag: "a+" }).split("\n").slice(0, -1);
  return lines.map((line) => JSON.parse(line)).filter((line) => line.name === name);
}

/**
 * An agent whose effects outlive its process. Its input names the tools to call, as in "lookup refund, charge": two
 * at once, then a third. Its answer is their results.
 *
 * `faults` says by tool what happens around the effect: "die before", "die after", "hold before" or "hold after".
 * A held call goes on at `release()`. "block before" and "block after" stop the event loop for BLOCK_MS.
 */
export function ledgerDesk(folder, faults = {}) {
  const write = (line) => appendFileSync(join(folder, "ledger"), `${JSON.stringify(line)}\n`);
  let release;
  const released = new Promise((resolve) => {
    release = resolve;
  });

  async function suffer(name, when) {
    if (faults[name] === `die ${when}`) {
      await nextTurn();
      process.kill(process.pid, "SIGKILL");
    }
    if (faults[name] === `block ${when}`) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, BLOCK_MS);
    if (faults[name] !== `hold ${when}`) return;
    write({ name: "held" });
    await released;
  }

  const ledgerTool = (name, options) =>
    tool({
      name,
      ...options,
      async execute(_, { runId, idempotencyKey }) {
        await suffer(name, "before");
        write({ name, runId, idempotencyKey });
        await suffer(name, "after");
        return `${name} done`;
      },
    });

  const model = scriptedModel(({ messages }) => {
    write({ name: "model" });
    const turns = messages.find(({ role }) => role === "user").content.split(", ");
    const turn = turns[messages.filter(({ role }) => role === "assistant").length];
    if (turn) return { toolCalls: turn.split(" ").map((name) => ({ name })) };
    return messages.flatMap(({ role, content }) => (role === "tool" ? content : [])).join("; ");
  });

  const isPaid = (runId) => readLedger(folder, "reconciled").some((line) => line.runId === runId);
  const tools = [
    ledgerTool("refund"),
    ledgerTool("gated", { needsApproval: true }),
    ledgerTool("lookup", { effect: "read" }),
    ledgerTool("slow", { effect: "read" }),
    ledgerTool("charge", { effect: "idempotent" }),
    ledgerTool("reconciled", { reconcile: (_, { runId }) => (isPaid(runId) ? { result: "found" } : { retry: true }) }),
    ledgerTool("unsure", { reconcile() {} }),
  ];
  return { desk: agent({ name: "desk", model, tools }), tools, release };
}
