import type { ProcessMark } from "../processes.ts";

/** A row of `leases`. `until` is a time of day, or 0 for an owner that has closed with an effect under way. */
export interface LeaseRow {
  readonly until: number;
  /** A Holder as JSON. 0.1.0 wrote none. */
  readonly holder?: string | null;
}

export interface LeaseHolder extends ProcessMark {
  /** By `steadyNow`. */
  readonly renewedAt: number;
  readonly leaseMs: number;
}

// Not imported: the import of `node:process` opens the standard streams, which takes milliseconds.
const { hrtime } = process;

/** Milliseconds on a clock that all processes of a host share, and that nobody sets. */
export function steadyNow(): number {
  return Number(hrtime.bigint() / 1_000_000n);
}

/** By either clock: the time of day may step forward, and the steady clock starts again with the host. */
export function isInForce(until: number, holder: LeaseHolder | undefined): boolean {
  if (until > Date.now()) return true;
  const now = steadyNow();
  return holder !== undefined && holder.renewedAt <= now && now < holder.renewedAt + holder.leaseMs;
}
