// A ledger is a small journal that says what became of effects which more than one call may ask for. Each `once` key
// has one. So has each session, and each tree outside a session with its forks, for the writes that are unknown and
// the calls that forks inherit. A write that simply succeeds or is refused never touches the second kind.

import type { Created, Encoded } from "./entries.ts";
import { type LogAddress, logIdOf, SharedLog, type Whose } from "./shared-log.ts";
import type { StoreConnection } from "./store.ts";

/** A call, as ledgers know it. */
export interface EffectCaller {
  readonly run: string;
  readonly call: string;
  readonly root: string;
  /** The same for a call and its copies in forks. */
  readonly identity: string;
}

export interface Claimed extends EffectCaller {
  readonly type: "effect.claimed";
  /** Which of the call's attempts this is for. */
  readonly attempt: number;
  readonly owner: string | undefined;
  readonly idempotencyKey: string;
  readonly fingerprints: readonly string[];
}

/** What forgetting erases. */
export interface Details {
  readonly userId: string | undefined;
  readonly args?: Encoded | undefined;
  readonly result?: Encoded | undefined;
  readonly error?: string;
}

export interface Settled {
  readonly type: "effect.settled";
  /** Neither `failed` nor `retry` happened. After `failed` the call that claimed it gives up. */
  readonly outcome: "done" | "failed" | "retry";
  readonly at: number;
  /** The call that stored this. */
  readonly by: EffectCaller;
  readonly details?: Details | undefined;
}

/** A call that takes the effect's outcome for its own. With a `question`, it waits for a ruling. */
export interface Joined extends EffectCaller {
  readonly type: "effect.joined";
  readonly question?: string;
}

export type LedgerEntry = { readonly effect: string } & (
  | Claimed
  | Settled
  | Joined
  /** `hasReturned`: the attempt threw an error of its own, so nothing of it is still on its way. */
  | { readonly type: "effect.unknown"; readonly hasReturned?: boolean }
);

/** One thing that is to happen at most once, however many calls ask for it. */
export interface SharedEffect {
  readonly id: string;
  status: "claimed" | "unknown" | Settled["outcome"];
  claim: Claimed;
  readonly claims: Claimed[];
  /** How many times it has been claimed. A ruling is for one round. */
  round: number;
  /** An attempt's outcome is unknown and has not been ruled on. This outlasts the claim of an idempotent repeat. */
  mayHaveHappened: boolean;
  hasReturned: boolean;
  settled: Settled | undefined;
  readonly joined: Joined[];
  /** The roots of the trees that know that it has happened. */
  readonly told: Set<string>;
}

export type Ledger = SharedLog<LedgerEntry, LedgerState>;

/** The fold of a ledger. */
export class LedgerState {
  readonly entries: LedgerEntry[] = [];
  readonly effects = new Map<string, SharedEffect>();
  /** By the identities of the calls that have claimed or joined them. */
  readonly byCaller = new Map<string, SharedEffect>();
  /** By fingerprint, the effects that have ever been unknown or failed, so that a model may ask again. Oldest first. */
  readonly repeatable = new Map<string, Set<SharedEffect>>();

  apply(entry: LedgerEntry): void {
    this.entries.push(entry);
    if (entry.type === "effect.claimed") return this.#claim(entry);
    const effect = this.effects.get(entry.effect);
    if (!effect) return;
    switch (entry.type) {
      case "effect.joined":
        effect.joined.push(entry);
        if (effect.status === "done") effect.told.add(entry.root);
        this.byCaller.set(entry.identity, effect);
        return;
      case "effect.unknown":
        effect.hasReturned = entry.hasReturned === true && !effect.mayHaveHappened;
        effect.mayHaveHappened = true;
        effect.status = "unknown";
        return this.#expectRepeats(effect);
      case "effect.settled":
        effect.mayHaveHappened = false;
        effect.status = entry.outcome;
        if (entry.outcome === "failed") this.#expectRepeats(effect);
        if (entry.outcome === "done" && entry.by.identity === effect.claim.identity) effect.told.add(entry.by.root);
        effect.settled = entry;
    }
  }

  #expectRepeats(effect: SharedEffect): void {
    for (const print of effect.claim.fingerprints)
      this.repeatable.set(print, (this.repeatable.get(print) ?? new Set<SharedEffect>()).add(effect));
  }

  #claim(claim: Claimed & { readonly effect: string }): void {
    const effect: SharedEffect = this.effects.get(claim.effect) ?? {
      id: claim.effect,
      status: "claimed",
      claim,
      claims: [],
      round: 0,
      mayHaveHappened: false,
      hasReturned: false,
      settled: undefined,
      joined: [],
      told: new Set(),
    };
    effect.status = "claimed";
    effect.claim = claim;
    effect.round = effect.claims.push(claim);
    this.effects.set(effect.id, effect);
    this.byCaller.set(claim.identity, effect);
  }
}

/** It belongs to no user, so that the key stays taken when they are forgotten. */
export function onceAddress({ tenantId }: Whose, key: string): LogAddress {
  return { kind: "once", tenantId, userId: undefined, key: [key] };
}

/** The ledger that a run shares with its tree, its forks and its session. */
export function sharedLedgerAddress(id: string, created: Created): LogAddress {
  const { tenantId, userId, sessionId } = created;
  return sessionId === undefined
    ? { kind: "effects", tenantId, userId, key: ["tree", firstRootOf(id, created)] }
    : sessionLedgerAddress(created, sessionId);
}

export function sessionLedgerAddress({ tenantId, userId }: Whose, sessionId: string): LogAddress {
  return { kind: "effects", tenantId, userId, key: ["session", sessionId] };
}

/** The root of a run's tree or, in a fork, of the tree from which the first fork was made. */
export function firstRootOf(id: string, { firstRoot, parent }: Created): string {
  return parent ? (parent.firstRoot ?? parent.root) : (firstRoot ?? id);
}

/** A ledger's entries without what these runs gave or were given. What happened stays known. */
export function withoutDetails(entries: readonly LedgerEntry[], runs: ReadonlySet<string>): LedgerEntry[] {
  const claimants = new Map<string, string>();
  return entries.map((entry) => {
    if (entry.type === "effect.claimed") claimants.set(entry.effect, entry.run);
    if (entry.type !== "effect.settled" || !entry.details) return entry;
    return runs.has(entry.by.run) || runs.has(claimants.get(entry.effect) ?? "")
      ? { ...entry, details: undefined }
      : entry;
  });
}

/** How many ledgers are kept folded in memory. Another is read again when it is next used. */
const MAX_LEDGERS_KEPT = 256;

/** The ledgers that this process has used lately, and those who wait for them to change. */
export class Ledgers {
  readonly #store: StoreConnection;
  readonly #kept = new Map<string, Ledger>();
  readonly #listeners = new Map<string, Set<() => void>>();

  constructor(store: StoreConnection) {
    this.#store = store;
  }

  at(address: LogAddress): Ledger {
    const id = logIdOf(address);
    const ledger = this.#kept.get(id) ?? new SharedLog(this.#store, address, () => new LedgerState());
    this.#kept.delete(id);
    this.#kept.set(id, ledger);
    if (this.#kept.size > MAX_LEDGERS_KEPT) this.#kept.delete(this.#kept.keys().next().value as string);
    return ledger;
  }

  /** Appends what `decide` makes of the latest state, and says whether that was anything. */
  async write(ledger: Ledger, decide: (state: LedgerState) => readonly LedgerEntry[]): Promise<boolean> {
    let entries: readonly LedgerEntry[] = [];
    await ledger.decide((state) => {
      entries = decide(state);
      return entries;
    });
    if (entries.length === 0) return false;
    for (const listener of this.#listeners.get(ledger.id) ?? []) listener();
    return true;
  }

  /** Calls back soon after any process appends to the ledger. */
  watch({ id }: Ledger, listener: () => void): () => void {
    const listeners = (this.#listeners.get(id) ?? new Set()).add(listener);
    this.#listeners.set(id, listeners);
    const unwatch = this.#store.watch(id, listener);
    return () => {
      unwatch();
      if (listeners.delete(listener) && listeners.size === 0) this.#listeners.delete(id);
    };
  }
}
