import { createHash } from "node:crypto";
import type { OpenEffect } from "../journal/call-effects.ts";
import { type EffectCaller, type LedgerEntry, type SharedEffect, sharedLedgerAddress } from "../journal/ledger.ts";
import type { RunState } from "../journal/run-state.ts";
import type { Host } from "../steps/host.ts";
import { fingerprintsOf } from "./fingerprint.ts";

/** The run itself or, for a call that a fork has inherited, the one that first asked for it. */
export function firstRunOf(run: RunState, call: string): string {
  return run.effects.inherited.get(call)?.firstRun ?? run.calls.get(call)?.firstRun ?? run.id;
}

export function callerOf(run: RunState, call: string): EffectCaller {
  return { run: run.id, call, root: run.created.parent?.root ?? run.id, identity: `${call}\n${firstRunOf(run, call)}` };
}

/** Hashed, so that it is safe in a header whatever id the caller chose for the run. */
export function keyFor(runId: string, call: string): string {
  return createHash("sha256").update(`${call}\n${runId}`).digest("hex").slice(0, 32);
}

export function idempotencyKeyOf(run: RunState, call: string): string {
  const { idempotencyKey, firstRun } = run.calls.get(call) ?? {};
  const inherited = run.effects.inherited.get(call);
  return idempotencyKey ?? keyFor(inherited?.keepsKey ? inherited.firstRun : (firstRun ?? run.id), call);
}

export function isClaimedBy({ claim }: SharedEffect, { run, call }: EffectCaller): boolean {
  return claim.run === run && claim.call === call;
}

/** The entries that mark the outcome of a call's latest attempt as unknown. There are none if the ledger knows more by now. */
export function unknownEntries(
  effect: SharedEffect | undefined,
  open: OpenEffect,
  run: RunState,
  { codec }: Host,
  hasReturned?: boolean,
): LedgerEntry[] {
  const caller = callerOf(run, open.call);
  const attempt = run.calls.get(open.call)?.attempts ?? 0;
  if (effect) {
    const isOpen = effect.status === "claimed" && isClaimedBy(effect, caller) && effect.claim.attempt <= attempt;
    return isOpen ? [{ type: "effect.unknown", effect: effect.id, hasReturned }] : [];
  }
  const claim = {
    attempt,
    owner: open.owner,
    idempotencyKey: idempotencyKeyOf(run, open.call),
    fingerprints: fingerprintsOf(open, run, codec),
  };
  return [
    { type: "effect.claimed", effect: caller.identity, ...caller, ...claim },
    { type: "effect.unknown", effect: caller.identity, hasReturned },
  ];
}

/**
 * Marks the effects that a run leaves open as unknown. It comes before the run's ending, so that no fork or later turn
 * can begin without finding them. A `once` key needs none of this: its next caller looks at the claimant.
 */
export async function markOpenEffectsUnknown(run: RunState, host: Host): Promise<void> {
  const open = run.openEffects().filter(({ call }) => !run.effects.onceKeys.has(call));
  if (open.length === 0) return;
  await host.ledgers.write(host.ledgers.at(sharedLedgerAddress(run.id, run.created)), ({ byCaller }) =>
    open.flatMap((one) => unknownEntries(byCaller.get(callerOf(run, one.call).identity), one, run, host)),
  );
}
