import { createHash } from "node:crypto";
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
    case "run.created":
      return entry.startAt === undefined ? standing : { stage, owner, epoch, dueAt: entry.startAt };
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
      if (!isSettled(next)) return { stage: next, owner, epoch, dueAt: entry.type === "run.admitted" ? dueAt : 0 };
      return { stage: next, owner: undefined, epoch, dueAt: entry.type === "run.paused" ? entry.expiresAt : undefined };
    }
    default:
      return standing;
  }
}

/** Says which code a run needs. */
export interface Versioned {
  readonly agent: string;
  readonly version?: string | null | undefined;
}

/** The name under which workers ask for runs: `desk@2`, or `desk` for those with no version. No agent's name has an `@`. */
export function versionedName({ agent, version }: Versioned): string {
  return version ? `${agent}@${version}` : agent;
}

const PRIORITY_LENGTH = 16;
const DIGEST_LENGTH = 24;
/** Sorts before any digit, so tenants come before the runs that have none. */
const TENANT_MARK = "!";
const USUAL_PRIORITY = sortable(0);
const NO_DEADLINE = sortable(Number.POSITIVE_INFINITY);
const USUAL_RANK = USUAL_PRIORITY + NO_DEADLINE;
/** A run's rank is worked out several times, and a hash costs a fair part of a short run. */
const digests = new Map<string, string>();
const MAX_DIGESTS_KEPT = 20_000;

/**
 * A run's place as text that sorts: higher priority first, then its tenant, then the nearer deadline. Arrival settles
 * the rest. The scheduler's queue and every store's index go by it, and dispatch/turns.ts goes round the tenants.
 */
export function rankOf(priority = 0, deadline = Number.POSITIVE_INFINITY, tenantId?: string): string {
  const tenant = tenantId === undefined ? "" : TENANT_MARK + digestOfName(tenantId);
  if (priority !== 0 || deadline !== Number.POSITIVE_INFINITY)
    return sortable(0 - priority) + tenant + sortable(deadline);
  return tenant ? USUAL_PRIORITY + tenant + NO_DEADLINE : USUAL_RANK;
}

/** Stands for a tenant or a limit's key where the name could not: in a rank, a subject, or a log that outlives it. */
export function digestOfName(name: string): string {
  const known = digests.get(name);
  if (known) return known;
  if (digests.size === MAX_DIGESTS_KEPT) digests.clear();
  const digest = createHash("sha256").update(name).digest("hex").slice(0, DIGEST_LENGTH);
  digests.set(name, digest);
  return digest;
}

export function priorityOf(rank: string): string {
  return rank.slice(0, PRIORITY_LENGTH);
}

export function hasTenant(rank: string): boolean {
  return rank[PRIORITY_LENGTH] === TENANT_MARK;
}

/** The start of a rank, which all runs of its priority and tenant share. */
export function laneOf(rank: string): string {
  return rank.slice(0, PRIORITY_LENGTH + (hasTenant(rank) ? TENANT_MARK.length + DIGEST_LENGTH : 0));
}

/** The same, for a store that knows the tenant only by its digest. */
export function laneFor(priority: number, digest: string | undefined): string {
  return sortable(0 - priority) + (digest === undefined ? "" : TENANT_MARK + digest);
}

/** Sorts after all of a lane's ranks, and before the next lane's. */
export function endOfLane(lane: string): string {
  return `${lane}g`;
}

/** The bits of a double sort as its value does, once the sign is flipped, and all the rest too if it is negative. */
function sortable(value: number): string {
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeDoubleBE(value);
  return (bytes.readBigUInt64BE() ^ (value < 0 ? 2n ** 64n - 1n : 2n ** 63n)).toString(16).padStart(16, "0");
}
