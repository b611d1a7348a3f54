import { createHash } from "node:crypto";
import type { RunContext } from "../../actors/run-context.ts";
import type { ToolContext } from "./tool.ts";

export function toolContext(
  { run }: RunContext,
  call: string,
  abortable: { readonly signal: AbortSignal },
): ToolContext {
  return {
    runId: run.id,
    userId: run.created.userId,
    get signal() {
      return abortable.signal;
    },
    // Hashed, so that it is safe in a header whatever id the caller chose for the run.
    get idempotencyKey() {
      return createHash("sha256").update(`${call}\n${run.id}`).digest("hex").slice(0, 32);
    },
  };
}
