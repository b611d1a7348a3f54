import type { StepEntry, StepStatus } from "./entries.ts";

export interface Receipt {
  readonly name: string;
  readonly status: StepStatus;
  readonly durationMs: number;
  readonly note?: string;
}

/** A receipt as a run's state keeps it. The entry that finishes a step is one as it stands, and need not be copied. */
export interface FiledReceipt {
  readonly step: string;
  readonly status: StepStatus;
  readonly ms: number;
  readonly note?: string | undefined;
}

export function toReceipt({ step: name, status, ms: durationMs, note }: FiledReceipt): Receipt {
  return note === undefined ? { name, status, durationMs } : { name, status, durationMs, note };
}

export function isUnfinished({ status }: FiledReceipt): boolean {
  return status === "RUNNING" || status === "PAUSED";
}

/** The end of the list, for a step that has no receipt. */
export function placeOfReceipt(receipts: readonly FiledReceipt[], step: string): number {
  let place = 0;
  while (place < receipts.length && receipts[place]?.step !== step) place++;
  return place;
}

/** A step that is walked again keeps its place, and adds to its time. */
export function fileReceipt(receipts: FiledReceipt[], entry: StepEntry): void {
  const place = placeOfReceipt(receipts, entry.step);
  receipts[place] = receiptFor(entry, receipts.at(place)?.ms ?? 0);
}

/** Steps that were under way end as their run did. */
export function closeReceipts(receipts: FiledReceipt[], status: StepStatus): void {
  for (const [place, receipt] of receipts.entries())
    if (isUnfinished(receipt)) receipts[place] = { ...receipt, status };
}

function receiptFor(entry: StepEntry, spentMs: number): FiledReceipt {
  if (entry.type === "step.skipped") return marksOf(entry.step).skippedReceipt;
  const receipt = entry.type === "step.finished" ? entry : marksOf(entry.step).runningReceipt;
  return spentMs === 0 ? receipt : { ...receipt, ms: spentMs + receipt.ms };
}

/** What a step leaves behind that is the same in every run. */
interface StepMarks {
  readonly started: StepEntry;
  readonly skipped: StepEntry;
  readonly runningReceipt: FiledReceipt;
  readonly skippedReceipt: FiledReceipt;
}

const byStep = new Map<string, StepMarks>();

/** All runs share these, so that a skipped step costs a run two pointers. */
export function marksOf(step: string): StepMarks {
  let marks = byStep.get(step);
  if (!marks) {
    marks = {
      started: { type: "step.started", step },
      skipped: { type: "step.skipped", step },
      runningReceipt: { step, status: "RUNNING", ms: 0 },
      skippedReceipt: { step, status: "SKIPPED", ms: 0 },
    };
    byStep.set(step, marks);
  }
  return marks;
}
