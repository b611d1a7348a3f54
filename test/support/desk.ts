import { agent, sqliteStore, tool } from "troupe";
import { expect } from "vitest";
import { z } from "zod";
import { scratchStorePath, start } from "./world.ts";

/** An agent on this model with one tool, `pay`, and the arguments that the tool has run with. */
export function payDesk(
  model,
  { inputSchema = z.object({ order: z.string() }), needsApproval = false, ...options } = {},
) {
  const paid = [];
  const execute = (args) => paid.push(args) && "Paid.";
  const pay = tool({ name: "pay", description: "Pay.", inputSchema, needsApproval, execute });
  return { paid, desk: agent({ name: "desk", model, tools: [pay], ...options }) };
}

export async function runOnce(desk, options = {}) {
  return (await start({ agents: [desk], modelRetryDelayMs: 1 })).run(desk, "Pay order 7", options);
}

/** Runs on one model until `pay` waits for approval, and approves in a new runtime with another. */
export async function payAcrossRestart(before, after, options = {}) {
  const path = scratchStorePath();
  const open = (model) => start({ agents: [payDesk(model, { needsApproval: true }).desk], store: sqliteStore(path) });
  const first = await open(before);
  const { id, pending, error } = await first.run("desk", "Pay order 7", options);
  expect(error).toBeUndefined();
  await first.close();
  return (await open(after)).resume(id, { [pending[0].id]: { approve: true } });
}
