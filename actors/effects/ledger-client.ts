import type { Likeness } from "../journal/call-effects.ts";
import type { Encoded } from "../journal/entries.ts";
import {
  type Details,
  type EffectCaller,
  type Ledger,
  type LedgerEntry,
  type LedgerState,
  onceAddress,
  type Settled,
  type SharedEffect,
  sharedLedgerAddress,
} from "../journal/ledger.ts";
import type { RunContext } from "../steps/run-context.ts";
import { hostOf } from "../steps/run-context.ts";
import { fingerprintsOf } from "./fingerprint.ts";
import { callerOf, isClaimedBy } from "./unknown.ts";

export const DID_NOT_HAPPEN = "The call did not happen.";

/** One call's place in its ledger: which effect there is its own, and what it may write about it. */
export class LedgerClient {
  readonly caller: EffectCaller;
  /** The key that the run has stored for the call. A deploy may since have changed the function that gave it. */
  readonly once: string | undefined;
  readonly ledger: Ledger;
  readonly #context: RunContext;
  readonly #likeness: Likeness;
  #fingerprints: string[] | undefined;

  constructor(context: RunContext, call: string, likeness: Likeness) {
    const { run } = context;
    const host = hostOf(context);
    this.caller = callerOf(run, call);
    this.once = run.effects.onceKeys.get(call);
    this.ledger = host.ledgers.at(
      this.once === undefined ? sharedLedgerAddress(run.id, run.created) : onceAddress(run.created, this.once),
    );
    this.#context = context;
    this.#likeness = likeness;
  }

  get fingerprints(): string[] {
    this.#fingerprints ??= fingerprintsOf(this.#likeness, this.#context.run, this.#context.codec);
    return this.#fingerprints;
  }

  /** The effect that the call has claimed or joined, as of the latest read or write. */
  get own(): SharedEffect | undefined {
    const { effects, byCaller } = this.ledger.state;
    return this.once === undefined ? byCaller.get(this.caller.identity) : effects.values().next().value;
  }

  /** That, or else the one of which the call is a repeat, as it is now. */
  async find(): Promise<SharedEffect | undefined> {
    const { repeatable } = await this.#context.guard(this.ledger.refresh());
    if (this.own || repeatable.size === 0 || this.#context.run.calls.get(this.caller.call)?.open) return this.own;
    const alike = this.fingerprints.flatMap((print) => [...(repeatable.get(print) ?? [])]);
    // One that did not happen comes last, so that it frees no repeat of another that may have.
    const isFree = ({ status }: SharedEffect): boolean => status === "failed" || status === "retry";
    return alike.find((effect) => !isFree(effect) && this.#isNews(effect)) ?? alike.find(isFree);
  }

  /** Makes the effect the call's own, so that it finds it again whatever becomes of it. */
  async join(effect: SharedEffect): Promise<void> {
    const isKnown = isClaimedBy(effect, this.caller) || effect.joined.some((one) => this.#is(one));
    if (this.once !== undefined || (isKnown && (effect.status !== "done" || effect.told.has(this.caller.root)))) return;
    await this.write(() => [{ type: "effect.joined", effect: effect.id, ...this.caller }]);
  }

  /** Asks to be given the next ruling as the answer to a question. Says no if the effect has moved on already. */
  async awaitRuling(seen: SharedEffect, question: string): Promise<boolean> {
    if (seen.joined.some((one) => this.#is(one) && one.question === question)) return true;
    return this.writeIfStill(seen, { type: "effect.joined", effect: seen.id, ...this.caller, question });
  }

  settling({ id }: SharedEffect, outcome: Settled["outcome"], details?: Details): LedgerEntry {
    return { type: "effect.settled", effect: id, outcome, at: Date.now(), by: this.caller, details };
  }

  /** Whether the effect is as it was seen. A ruling on a claim holds `evenIfUnknown` since. */
  isStill(seen: SharedEffect | undefined, evenIfUnknown = false): boolean {
    const now = seen ? this.ledger.state.effects.get(seen.id) : this.own;
    return now?.round === seen?.round && (now?.status === seen?.status || (evenIfUnknown && now?.status === "unknown"));
  }

  writeIfStill(seen: SharedEffect | undefined, entry: LedgerEntry, evenIfUnknown = false): Promise<boolean> {
    return this.write(() => (this.isStill(seen, evenIfUnknown) ? [entry] : []));
  }

  /** The run is stored first: others will look at it, and forgetting must find the ledger from it. */
  async write(decide: (state: LedgerState) => readonly LedgerEntry[]): Promise<boolean> {
    const context = this.#context;
    await context.commit();
    const isWritten = await context.guard(hostOf(context).ledgers.write(this.ledger, decide));
    context.throwIfStopped();
    return isWritten;
  }

  /** One ruling settles all: this run's unknown effects, and the questions that other calls have put to a person. */
  async announce({ settled, claim, claims, joined, status }: SharedEffect): Promise<void> {
    const context = this.#context;
    if (!settled || status !== settled.outcome) return;
    for (const { run, call } of claims)
      if (run === this.caller.run && context.run.effects.unknown.has(call)) context.add({ type: "call.ruled", call });
    if (!this.#is(settled.by)) return;
    for (const one of joined) {
      if (one.question === undefined || this.#is(one)) continue;
      const isClaimant = one.run === claim.run && one.call === claim.call;
      const answerFor = (userId: string | undefined): Encoded => this.#asAnswer(settled, isClaimant, userId);
      await context.guard(hostOf(context).passRuling(one.run, one.question, answerFor));
    }
  }

  #asAnswer({ outcome, details }: Settled, isClaimant: boolean, userId: string | undefined): Encoded {
    const { codec } = this.#context;
    const shown = details?.userId === userId ? details : undefined;
    if (outcome === "done") return codec.encode({ result: codec.decode(shown?.result) }, "The ruling");
    const givesUp = outcome === "failed" && isClaimant;
    return codec.encode(givesUp ? { error: shown?.error ?? DID_NOT_HAPPEN } : { retry: true }, "The ruling");
  }

  /** Once a tree or a session's later turn has been told that an effect happened, an equal call is a new wish. */
  #isNews({ status, settled, told }: SharedEffect): boolean {
    if (status !== "done" || !settled) return true;
    const { sessionId, forkOf, parent, at } = this.#context.run.created;
    const isLaterTurn = sessionId !== undefined && !forkOf && !parent?.firstRoot && at >= settled.at;
    return !isLaterTurn && !told.has(this.caller.root);
  }

  #is({ run, call }: EffectCaller): boolean {
    return run === this.caller.run && call === this.caller.call;
  }
}
