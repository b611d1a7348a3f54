import { createHash } from "node:crypto";
import type { RunContext } from "../../actors/run-context.ts";
import type { Settings } from "../settings.ts";
import type { HealthMonitor } from "./health.ts";
import type { ResultCache } from "./result-cache.ts";
import type { ToolContext, ToolHooks } from "./tool.ts";

/** What a call needs to know of the run that makes it. */
export interface CallSetting {
  readonly agent: { readonly name: string; readonly hooks?: ToolHooks | undefined };
  readonly settings: Settings;
  readonly toolServices: { readonly health: HealthMonitor; readonly results: ResultCache };
  readonly runId: string;
  readonly userId: string | undefined;
  readonly scopes: readonly string[];
  readonly metadata: Readonly<Record<string, unknown>>;
  readonly dependencies: Readonly<Record<string, unknown>>;
}

export function toolContext(
  { runId, userId, metadata, dependencies }: CallSetting,
  context: RunContext,
  call: string,
  abortable: { readonly signal: AbortSignal },
  userInput: unknown,
): ToolContext<unknown> {
  return {
    runId,
    userId,
    metadata,
    dependencies,
    userInput,
    get signal() {
      return abortable.signal;
    },
    // Hashed, so that it is safe in a header whatever id the caller chose for the run.
    get idempotencyKey() {
      const firstRun = context.run.calls.get(call)?.firstRun ?? runId;
      return createHash("sha256").update(`${call}\n${firstRun}`).digest("hex").slice(0, 32);
    },
    progress(progress) {
      const state = context.run.calls.get(call);
      if (state?.stage.name === "running")
        context.emit({ ...progress, type: "tool.progress", callId: call, tool: state.tool });
    },
  };
}
