import type { StepEntry, StepStatus } from "./entries.ts";

export interface Receipt {
  readonly name: string;
  readonly status: StepStatus;
  readonly durationMs: number;
  readonly note?: string;
}

export function isUnfinished({ status }: Receipt): boolean {
  return status === "RUNNING" || status === "PAUSED";
}

/** The end of the list, for a step that has no receipt. */
export function placeOfReceipt(receipts: readonly Receipt[], step: string): number {
  let place = 0;
  while (place < receipts.length && receipts[place]?.name !== step) place++;
  return place;
}

/** A step that is walked again keeps its place, and adds to its time. */
export function fileReceipt(receipts: Receipt[], entry: StepEntry): void {
  const place = placeOfReceipt(receipts, entry.step);
  receipts[place] = receiptFor(entry, receipts.at(place)?.durationMs ?? 0);
}

/** Steps that were under way end as their run did. */
export function closeReceipts(receipts: Receipt[], status: StepStatus): void {
  for (const [place, receipt] of receipts.entries())
    if (isUnfinished(receipt)) receipts[place] = { ...receipt, status };
}

function receiptFor(entry: StepEntry, spentMs: number): Receipt {
  const { step: name } = entry;
  if (entry.type !== "step.finished")
    return entry.type === "step.skipped"
      ? marksOf(name).skippedReceipt
      : { name, status: "RUNNING", durationMs: spentMs };
  return copyOfReceipt({ name, status: entry.status, durationMs: spentMs + entry.ms, note: entry.note });
}

export function copyOfReceipt({ name, status, durationMs, note }: Receipt): Receipt {
  return note === undefined ? { name, status, durationMs } : { name, status, durationMs, note };
}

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
