// What a call needs to know of another that has claimed its effect.

import { isWithinCall } from "../journal/family.ts";
import type { SharedEffect } from "../journal/ledger.ts";
import { readRun } from "../journal/read-run.ts";
import type { RunState } from "../journal/run-state.ts";
import type { RunContext } from "../steps/run-context.ts";
import { hostOf } from "../steps/run-context.ts";
import type { LedgerClient } from "./ledger-client.ts";

/** How often a call that waits for another looks whether that one is still being made. */
const LOOK_AGAIN_MS = 500;

/** The run that has the claim, unless it has been deleted. */
export async function claimantOf(context: RunContext, { claim }: SharedEffect): Promise<RunState | undefined> {
  return claim.run === context.run.id ? context.run : context.guard(readRun(hostOf(context).store, claim.run));
}

/** Whether the claim will come to an outcome by itself. Only such a one is waited for. */
export async function isBeingMade(context: RunContext, { claim }: SharedEffect, claimant: RunState): Promise<boolean> {
  const { stage, owner } = claimant.standing;
  if (stage.name !== "RUNNING" || owner === undefined || owner !== claim.owner) return false;
  if (claimant.calls.get(claim.call)?.stage.name === "waiting") return false;
  // A claimant's child may be waiting for this very call, or for a claim that one of this run's ancestors holds.
  const mayWaitForUs = isWithinCall(context.run.created);
  const children = claimant.family.madeBy(claim.call);
  if (children.some(({ status }) => status === "paused" || (mayWaitForUs && status === "working"))) return false;
  if (owner === hostOf(context).owner) return true;
  const presence = await context.presenceOf(owner);
  return presence === "live" || presence === "disconnected";
}

/** Resolves when the ledger changes, or it is time to look at the claimant again. Rejects when the run is stopped. */
export function nextChange(context: RunContext, client: LedgerClient, seen: SharedEffect): Promise<void> {
  return new Promise((resolve, reject) => {
    const end = (reason?: Error): void => {
      clearTimeout(timer);
      unwatch();
      forget();
      if (reason) reject(reason);
      else resolve();
    };
    const forget = context.onStop(end);
    const unwatch = hostOf(context).ledgers.watch(client.ledger, () => end());
    const timer = setTimeout(end, client.isStill(seen) ? LOOK_AGAIN_MS : 0);
  });
}
