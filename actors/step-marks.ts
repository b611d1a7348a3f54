import type { StepEntry } from "./entries.ts";

/** All that a skipped step leaves behind. */
interface Skipped {
  readonly entry: StepEntry;
  readonly receipt: { readonly name: string; readonly status: "SKIPPED"; readonly durationMs: 0 };
}

const byStep = new Map<string, Skipped>();

/** Most runs skip most steps, so all runs share one entry and one receipt for each. */
export function skipped(step: string): Skipped {
  let shared = byStep.get(step);
  if (!shared) {
    shared = { entry: { type: "step.skipped", step }, receipt: { name: step, status: "SKIPPED", durationMs: 0 } };
    byStep.set(step, shared);
  }
  return shared;
}
