import { messageOf } from "../../machines/error.ts";
import { callerOf, doubting, idempotencyKeyOf, isClaimedBy, keyFor } from "../effects/doubts.ts";
import { fingerprintsOf } from "../effects/fingerprint.ts";
import {
  type Caller,
  type Details,
  doubtsAddress,
  type Ledger,
  type LedgerEntry,
  type LedgerState,
  onceAddress,
  type Settled,
  type SharedEffect,
} from "../effects/ledger.ts";
import type { Encoded } from "../journal/entries.ts";
import { readRun } from "../journal/read-run.ts";
import type { RunContext } from "../run/run-context.ts";
import { WAITING, type Waiting } from "../run/waiting.ts";
import type { Seat } from "../scheduling/seat.ts";
import type { RunState } from "../state/run-state.ts";
import { type Action, type CallOutcome, type Finding, toAttempt } from "./action.ts";
import type { Attempt } from "./attempt.ts";
import { reconcile } from "./reconcile.ts";

/** How often a call that waits for another looks whether that one is still being made. */
const LOOK_AGAIN_MS = 500;

/** The ledger has moved on, or been moved: read it again. */
const AGAIN = Symbol("again");
/** Nothing means that the call may start. */
type Verdict = CallOutcome | Waiting | undefined;

/** Whether the effect that a `once` key names has happened. */
export async function isDone(context: RunContext, once: string): Promise<boolean> {
  const { effects } = await context.guard(context.host.ledgers.at(onceAddress(once)).refresh());
  return [...effects.values()][0]?.status === "done";
}

/**
 * One call's dealings with the other calls that could make the same effect. The order is: the claim, in the ledger;
 * `call.started`, in the run; the write; the outcome, in the ledger; the outcome, in the run. Each ledger entry is a
 * conditional append, so of two claims or two rulings the first wins.
 */
export class Claim {
  /** The key to start with, where it is not the call's own. */
  idempotencyKey: string | undefined;
  readonly #context: RunContext;
  readonly #action: Action;
  readonly #seat: Seat | undefined;
  #opened: Ledger | undefined;
  #prints: string[] | undefined;
  #isClaimed = false;

  constructor(context: RunContext, action: Action, seat?: Seat) {
    this.#context = context;
    this.#action = action;
    this.#seat = seat;
  }

  /** A run with no session, relatives or doubts has no ledger to look at, and most runs are such. */
  get isContested(): boolean {
    const { created, hasChildren, hasDoubts } = this.#context.run;
    return (
      Boolean(this.#action.once ?? this.#once ?? created.sessionId ?? created.parent ?? created.forkOf) ||
      hasChildren ||
      hasDoubts
    );
  }

  /** Clears the way for an attempt, or gives what takes its place. `loss` says why the last attempt has no outcome. */
  async acquire(isWanted: () => boolean, loss?: string): Promise<Verdict> {
    const { call, once } = this.#action;
    const context = this.#context;
    if (once !== undefined && !context.run.effects.onceKeys.has(call)) context.add({ type: "call.keyed", call, once });
    if (loss !== undefined) await this.doubt(false);
    while (isWanted()) {
      const effect = this.#effectIn(await context.guard(this.#ledger.refresh()));
      if (effect && this.#once === undefined && !isClaimedBy(effect, this.#caller)) await this.#join(effect);
      // A copy, since the fold goes on changing.
      const verdict = await this.#decide(effect && { ...effect }, loss);
      if (verdict !== AGAIN) return verdict;
    }
    return WAITING;
  }

  /** The latest attempt may have happened. */
  async doubt(hasReturned: boolean): Promise<void> {
    const { run, host } = this.#context;
    const { call, name: tool } = this.#action;
    const open = run.calls.get(call)?.open;
    if (open)
      await this.#write((state) => doubting(this.#ownIn(state), { call, tool, ...open }, run, host, hasReturned));
  }

  /** Tells those who share the effect what an attempt came to. An error here is a sure failure. */
  async settle(outcome: Attempt): Promise<void> {
    const { call, shown, args } = this.#action;
    const { userId } = this.#context.run.created;
    const isDone = outcome.type === "result";
    const details = isDone
      ? { userId, args: shown ?? args, result: this.#keep(outcome.value) }
      : { userId, error: messageOf(outcome.error) };
    await this.#write((state) => {
      const effect = this.#ownIn(state);
      // A success is the truth even if the claim has been ruled on since.
      const isOpen = effect && (isDone ? effect.status !== "done" : this.#holds(effect) && !effect.mayHaveHappened);
      return isOpen ? [this.#settling(effect, isDone ? "done" : "failed", details)] : [];
    });
    const effect = this.#ownIn(this.#ledger.state);
    if (effect?.settled?.by.call === call) await this.#announce(effect);
  }

  /** Whether the ledger holds a claim of this call's, which waits for an outcome. */
  get isClaimed(): boolean {
    return this.#isClaimed;
  }

  /** Whether an earlier attempt at the effect, by any call, has yet to be ruled on. */
  get mayHaveHappened(): boolean {
    return this.#isClaimed && this.#ownIn(this.#ledger.state)?.mayHaveHappened === true;
  }

  async #decide(effect: SharedEffect | undefined, loss: string | undefined): Promise<Verdict | typeof AGAIN> {
    const { run } = this.#context;
    const { call } = this.#action;
    const given = this.#answerTo(run.calls.get(call)?.unknown);
    // The ledger has been forgotten since this call asked about it.
    if (!effect && given && !("retry" in given)) return toAttempt(given);
    if (!effect) return this.#once !== undefined || run.effects.inherited.has(call) ? this.#claim(effect) : undefined;
    const isOwn = isClaimedBy(effect, this.#caller);
    if (effect.status === "claimed") return isOwn ? this.#claim(effect) : this.#awaitClaimant(effect);
    if (effect.status === "unknown") {
      const isRepeat = effect.claim.fingerprints.some((print) => this.#fingerprints.includes(print));
      const mayStart = this.#action.effect === "idempotent" && isRepeat && loss === undefined;
      return mayStart && !run.calls.get(call)?.unknown ? this.#claim(effect) : this.#findOut(effect, loss);
    }

    // Whoever settled it may have died before telling the others.
    await this.#announce(effect);
    if (effect.status === "done") return this.#adopt(effect, isOwn);
    const error = given && "error" in given ? given.error : isOwn ? effect.settled?.details?.error : undefined;
    if (effect.status === "retry" || (!isOwn && error === undefined)) return this.#claim(effect);
    return { type: "error", error: error ?? "The call did not happen." };
  }

  async #claim(seen: SharedEffect | undefined): Promise<undefined | typeof AGAIN> {
    const { run, host } = this.#context;
    const { call } = this.#action;
    const caller = this.#caller;
    const own = idempotencyKeyOf(run, call);
    // After a sure failure the key is new, or a provider would replay its refusal.
    const idempotencyKey =
      seen?.status === "failed" ? keyFor(run.id, call) : seen?.mayHaveHappened ? seen.claim.idempotencyKey : own;
    const claim = {
      attempt: this.#action.execute ? (run.calls.get(call)?.attempts ?? 0) + 1 : 0,
      owner: host.owner,
      idempotencyKey,
      fingerprints: this.#fingerprints,
    };
    // The claimant must be in the store for others to look at, and its key for forgetting to find.
    await this.#context.commit();
    const effect = seen?.id ?? caller.identity;
    if (!(await this.#writeIfStill(seen, { type: "effect.claimed", effect, ...caller, ...claim }))) return AGAIN;
    this.#isClaimed = true;
    this.idempotencyKey = idempotencyKey === own ? undefined : idempotencyKey;
    return undefined;
  }

  /** Another call has the claim. This one waits while that is really being made, and no longer. */
  async #awaitClaimant(effect: SharedEffect): Promise<Waiting | typeof AGAIN> {
    const { claim } = effect;
    const claimant = await this.#claimantOf(effect);
    if (!claimant || claimant.standing.stage.final || claimant.tasks.ended.has(claim.call)) {
      const hasStarted = !claimant || (claimant.calls.get(claim.call)?.attempts ?? -1) >= claim.attempt;
      const isFree = !hasStarted && !effect.mayHaveHappened;
      await this.#writeIfStill(
        effect,
        isFree ? this.#settling(effect, "retry") : { type: "effect.doubted", effect: effect.id },
      );
      return AGAIN;
    }
    if (!(await this.#isBeingMade(effect, claimant))) return this.#ask(effect, claimant, undefined);
    const change = this.#nextChange(effect);
    await (this.#seat ? this.#seat.freeWhile(change) : this.#context.idle(change));
    return AGAIN;
  }

  async #isBeingMade({ claim }: SharedEffect, claimant: RunState): Promise<boolean> {
    const { stage, owner } = claimant.standing;
    if (stage.name !== "RUNNING" || owner === undefined || owner !== claim.owner) return false;
    if (claimant.calls.get(claim.call)?.stage.name === "waiting") return false;
    // A claimant that waits for a child of its own may be waiting for this very call.
    const children = claimant.family.madeBy(claim.call);
    const isKin = claim.root === this.#caller.root;
    if (children.some(({ status }) => status === "paused" || (isKin && status === "working"))) return false;
    return owner === this.#context.host.owner || (await this.#context.presenceOf(owner)) === "live";
  }

  #nextChange(seen: SharedEffect): Promise<void> {
    const context = this.#context;
    return new Promise((resolve, reject) => {
      const end = (reason?: Error): void => {
        clearTimeout(timer);
        unwatch();
        forget();
        if (reason) reject(reason);
        else resolve();
      };
      const forget = context.onStop(end);
      const unwatch = context.host.ledgers.watch(this.#ledger, () => end());
      const timer = setTimeout(end, this.#isStill(seen, this.#ledger.state) ? LOOK_AGAIN_MS : 0);
    });
  }

  /** What became of the latest claim, from `reconcile` or else from a person. */
  async #findOut(effect: SharedEffect, loss: string | undefined): Promise<Waiting | typeof AGAIN> {
    const claimant = await this.#claimantOf(effect);
    const isAsked = this.#context.run.questions.has(this.#questionOn(effect));
    const finding = isAsked ? undefined : await reconcile(this.#context, this.#action, effect, claimant);
    return finding ? this.#rule(effect, finding, claimant) : this.#ask(effect, claimant, loss);
  }

  async #ask(
    effect: SharedEffect,
    claimant: RunState | undefined,
    loss: string | undefined,
  ): Promise<Waiting | typeof AGAIN> {
    const context = this.#context;
    const { call, name, args, describe } = this.#action;
    const id = this.#questionOn(effect);
    // It joins before it asks, so that no ruling can pass it by.
    if (!(await this.#join(effect, id))) return AGAIN;
    const isOwn = isClaimedBy(effect, this.#caller);
    const isSameUser = claimant !== undefined && claimant.created.userId === context.run.created.userId;
    const earlier = `An earlier call${isSameUser ? `, in run "${claimant.id}",` : ""} may have done this already.`;
    const finding = context.ask(call, {
      id,
      kind: "outcome_unknown",
      tool: name,
      args: describe?.() ?? context.run.calls.get(call)?.open?.args ?? args,
      reason: loss !== undefined && (isOwn || effect.claim.identity === this.#caller.identity) ? loss : earlier,
    }) as Finding | Waiting;
    return finding === WAITING ? WAITING : this.#rule(effect, finding, claimant);
  }

  #questionOn(effect: SharedEffect): string {
    const { call } = this.#action;
    return isClaimedBy(effect, this.#caller)
      ? `${call}:unknown-${this.#context.run.calls.get(call)?.attempts}`
      : `${call}:held-${effect.round}`;
  }

  async #rule(effect: SharedEffect, finding: Finding, claimant: RunState | undefined): Promise<typeof AGAIN> {
    const { userId } = (claimant ?? this.#context.run).created;
    const made = claimant?.calls.get(effect.claim.call)?.open ?? claimant?.effects.doubtful.get(effect.claim.call);
    const ruling =
      "result" in finding
        ? this.#settling(effect, "done", { userId, args: made?.args, result: this.#keep(finding.result) })
        : "error" in finding
          ? this.#settling(effect, "failed", { userId, error: finding.error })
          : this.#settling(effect, "retry");
    await this.#context.commit();
    await this.#writeIfStill(effect, ruling, true);
    return AGAIN;
  }

  #adopt(effect: SharedEffect, isOwn: boolean): CallOutcome {
    const { run, codec } = this.#context;
    const details = effect.settled?.details;
    const isTold = details !== undefined && details.userId === run.created.userId;
    const value = isTold ? codec.decode(details.result) : undefined;
    const isSameCall =
      isOwn || (effect.claim.identity === this.#caller.identity && run.calls.get(this.#action.call)?.open);
    return isSameCall && isTold
      ? { type: "result", value }
      : { type: "result", value, earlier: { isTold, args: isTold ? details.args : undefined } };
  }

  /** One ruling settles all: the others that have asked a person get it as their answer, and this run's doubts end. */
  async #announce({ settled, claim, joined, status }: SharedEffect): Promise<void> {
    const context = this.#context;
    const caller = this.#caller;
    if (!settled || status !== settled.outcome) return;
    for (const entry of this.#ledger.state.entries) {
      if (entry.type !== "effect.claimed" || entry.run !== caller.run || !context.run.effects.doubtful.has(entry.call))
        continue;
      if (this.#ledger.state.byCaller.get(entry.identity)?.claim === claim)
        context.add({ type: "call.ruled", call: entry.call });
    }
    if (settled.by.run !== caller.run || settled.by.call !== caller.call) return;
    for (const { run, call, question } of joined) {
      if (question === undefined || (run === caller.run && call === caller.call)) continue;
      const isClaimant = run === claim.run && call === claim.call;
      await context.guard(
        context.host.passRuling(run, question, (userId) => this.#asAnswer(settled, isClaimant, userId)),
      );
    }
  }

  #asAnswer({ outcome, details }: Settled, isClaimant: boolean, userId: string | undefined): Encoded {
    const { codec } = this.#context;
    const told = details?.userId === userId ? details : undefined;
    const finding: Finding =
      outcome === "done"
        ? { result: codec.decode(told?.result) }
        : outcome === "failed" && isClaimant
          ? { error: told?.error ?? "The call did not happen." }
          : { retry: true };
    return codec.encode(finding, "The ruling");
  }

  /** Says whether the effect is still as it was seen. */
  async #join(effect: SharedEffect, question?: string): Promise<boolean> {
    const caller = this.#caller;
    const hasJoined = effect.joined.some(
      (one) => one.run === caller.run && one.call === caller.call && (question ?? one.question) === one.question,
    );
    if (hasJoined) return true;
    await this.#context.commit();
    const joining: LedgerEntry = { type: "effect.joined", effect: effect.id, ...caller, question };
    return question === undefined ? this.#write(() => [joining]) : this.#writeIfStill(effect, joining);
  }

  /** The effect that this call has claimed or joined. */
  #ownIn({ effects, byCaller }: LedgerState): SharedEffect | undefined {
    return this.#once === undefined ? byCaller.get(this.#caller.identity) : effects.values().next().value;
  }

  /** That, or else the one of which this call is a repeat. */
  #effectIn(state: LedgerState): SharedEffect | undefined {
    const own = this.#ownIn(state);
    if (own || state.doubted.size === 0 || this.#context.run.calls.get(this.#action.call)?.open) return own;
    return this.#fingerprints
      .flatMap((print) => [...(state.doubted.get(print) ?? [])])
      .find((effect) => this.#isNews(effect));
  }

  /** Once a tree or a session's later turn has been told that an effect happened, an equal call is a new wish. */
  #isNews({ status, settled, joined }: SharedEffect): boolean {
    if (status !== "done" || !settled) return status !== "failed";
    const { root } = this.#caller;
    const { sessionId, forkOf, parent, at } = this.#context.run.created;
    const isLaterTurn = sessionId !== undefined && !forkOf && !parent?.firstRoot && at >= settled.at;
    return !isLaterTurn && settled.by.root !== root && !joined.some((one) => one.root === root);
  }

  #holds(effect: SharedEffect): boolean {
    return effect.status === "claimed" && isClaimedBy(effect, this.#caller);
  }

  #settling({ id }: SharedEffect, outcome: Settled["outcome"], details?: Details): LedgerEntry {
    return { type: "effect.settled", effect: id, outcome, at: Date.now(), by: this.#caller, details };
  }

  #isStill(seen: SharedEffect | undefined, state: LedgerState, orDoubted = false): boolean {
    const now = seen ? state.effects.get(seen.id) : this.#ownIn(state);
    return now?.round === seen?.round && (now?.status === seen?.status || (orDoubted && now?.status === "unknown"));
  }

  #writeIfStill(seen: SharedEffect | undefined, entry: LedgerEntry, orDoubted = false): Promise<boolean> {
    return this.#write((state) => (this.#isStill(seen, state, orDoubted) ? [entry] : []));
  }

  async #write(decide: (state: LedgerState) => readonly LedgerEntry[]): Promise<boolean> {
    const context = this.#context;
    const isWritten = await context.guard(context.host.ledgers.write(this.#ledger, decide));
    context.throwIfStopped();
    return isWritten;
  }

  async #claimantOf({ claim }: SharedEffect): Promise<RunState | undefined> {
    const context = this.#context;
    return claim.run === context.run.id ? context.run : context.guard(readRun(context.host.store, claim.run));
  }

  #answerTo(question: string | undefined): Finding | undefined {
    const { run, codec } = this.#context;
    return codec.decode(run.questions.get(question ?? "")?.answer) as Finding | undefined;
  }

  /** A result that cannot be stored as it is is kept as its JSON, if it has any. */
  #keep(result: unknown): Encoded | undefined {
    for (const form of [() => result, () => JSON.parse(JSON.stringify(result))]) {
      try {
        return this.#context.codec.encode(form(), "The result");
      } catch {}
    }
    return undefined;
  }

  /** The stored key comes first: a deploy may have changed the function that gives it. */
  get #once(): string | undefined {
    return this.#context.run.effects.onceKeys.get(this.#action.call);
  }

  get #ledger(): Ledger {
    const { run, host } = this.#context;
    const once = this.#once;
    this.#opened ??= host.ledgers.at(once === undefined ? doubtsAddress(run.id, run.created) : onceAddress(once));
    return this.#opened;
  }

  get #caller(): Caller {
    return callerOf(this.#context.run, this.#action.call);
  }

  get #fingerprints(): string[] {
    const { name: tool, args, parsed, isTask } = this.#action;
    this.#prints ??= fingerprintsOf({ tool, args, parsed, isTask }, this.#context.run, this.#context.codec);
    return this.#prints;
  }
}
