import { initialStage, isSettled, type Stage } from "../../machines/run.ts";
import type { Entry } from "./entries.ts";

/** Where a run stands and who has it: the part of its state that stores index. */
export interface Standing {
  readonly stage: Stage;
  readonly owner: string | undefined;
  /** How many times the run has been claimed. */
  readonly epoch: number;
  /** From when the run needs an owner: 0 for now, a time for a wait that expires, nothing for never. */
  readonly dueAt: number | undefined;
}

export const NEW_STANDING: Standing = { stage: initialStage, owner: undefined, epoch: 0, dueAt: 0 };

/** Gives the same object back for an entry that changes nothing, such as an illegal transition. */
export function advance(standing: Standing, entry: Entry): Standing {
  const { stage, owner, epoch, dueAt } = standing;
  if (stage.final) return standing;
  switch (entry.type) {
    case "run.claimed":
      return { stage, owner: entry.owner, epoch: epoch + 1, dueAt };
    case "run.released":
      return { stage, owner: undefined, epoch, dueAt };
    case "run.stopping":
      return { stage, owner, epoch, dueAt: 0 };
    case "run.admitted":
    case "run.rejected":
    case "run.started":
    case "run.expired":
    case "run.paused":
    case "run.woken":
    case "run.succeeded":
    case "run.failed":
    case "run.cancelled": {
      const next = stage.after(entry.type);
      if (!next) return standing;
      if (!isSettled(next)) return { stage: next, owner, epoch, dueAt: 0 };
      return { stage: next, owner: undefined, epoch, dueAt: entry.type === "run.paused" ? entry.expiresAt : undefined };
    }
    default:
      return standing;
  }
}
