import type { StepEntry } from "./entries.ts";

/** What a step leaves behind that is the same in every run. */
interface StepMarks {
  readonly started: StepEntry;
  readonly skipped: StepEntry;
  readonly skippedReceipt: { readonly name: string; readonly status: "SKIPPED"; readonly durationMs: 0 };
}

const byStep = new Map<string, StepMarks>();

/** All runs share these, so that a skipped step costs a run two pointers. */
export function marksOf(step: string): StepMarks {
  let marks = byStep.get(step);
  if (!marks) {
    marks = {
      started: { type: "step.started", step },
      skipped: { type: "step.skipped", step },
      skippedReceipt: { name: step, status: "SKIPPED", durationMs: 0 },
    };
    byStep.set(step, marks);
  }
  return marks;
}
