import { fingerprintOf, isSettledByRuntime, type PendingKind } from "../../../../actors/index.ts";

/** A call to a tool, a task or a step, or with a `kind` a question about one. */
export interface MadeCall {
  readonly tool: string;
  readonly args: unknown;
  readonly kind?: PendingKind;
}

/** Equal for calls that are the same. A timer or a signal is known by its name alone. */
export function printOf({ kind, tool, args }: MadeCall): string {
  return fingerprintOf([kind, tool, kind && isSettledByRuntime({ kind }) ? undefined : args]);
}

/** Without whatever else is known of it. */
export function toMadeCall({ tool, args, kind }: MadeCall): MadeCall {
  return { tool, args, ...(kind && { kind }) };
}
