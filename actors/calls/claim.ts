import { messageOf } from "../../machines/error.ts";
import type { Seat } from "../dispatch/seat.ts";
import { claimantOf, isBeingMade, nextChange } from "../effects/claimant.ts";
import { DID_NOT_HAPPEN, LedgerClient } from "../effects/ledger-client.ts";
import { idempotencyKeyOf, isClaimedBy, keyFor, unknownEntries } from "../effects/unknown.ts";
import type { Encoded } from "../journal/entries.ts";
import { onceAddress, type SharedEffect } from "../journal/ledger.ts";
import type { RunState } from "../journal/run-state.ts";
import type { RunContext } from "../steps/run-context.ts";
import { hostOf, WAITING, type Waiting } from "../steps/run-context.ts";
import { type Action, type CallOutcome, type Ruling, reconcile, toAttempt } from "./action.ts";
import type { Attempt } from "./attempt.ts";

/** The ledger has moved on, or been moved: read it again. */
const AGAIN = Symbol("again");
type Again = typeof AGAIN;
/** Nothing means that the call may start. */
type Verdict = CallOutcome | Waiting | undefined;

/** Whether the effect that a `once` key names has happened. */
export async function isDone(
  context: RunContext,
  once: string,
  call?: Pick<Action, "name" | "args">,
): Promise<boolean> {
  const wasDone = context.sandbox?.wasDone(context.run, once, call);
  if (wasDone || context.sandbox?.past) return wasDone === true;
  const { effects } = await context.guard(hostOf(context).ledgers.at(onceAddress(context.run.created, once)).refresh());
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
  /** The ledger holds a claim of this call's, which waits for an outcome. */
  isClaimed = false;
  readonly #context: RunContext;
  readonly #action: Action;
  readonly #seat: Seat | undefined;
  #opened: LedgerClient | undefined;

  constructor(context: RunContext, action: Action, seat?: Seat) {
    this.#context = context;
    this.#action = action;
    this.#seat = seat;
  }

  /** Whether an earlier attempt at the effect, by any call, has yet to be ruled on. */
  get mayHaveHappened(): boolean {
    return this.isClaimed && this.#client.own?.mayHaveHappened === true;
  }

  /** Clears the way for an attempt, or gives what takes its place. `loss` says why the last attempt has no outcome. */
  async acquire(isWanted: () => boolean, loss?: string): Promise<Verdict> {
    await this.#takeKey();
    if (loss !== undefined) await this.markUnknown(false);
    while (isWanted()) {
      const effect = await this.#client.find();
      if (effect) await this.#client.join(effect);
      // A copy, since the fold goes on changing.
      const verdict = await this.#decide(effect && { ...effect }, loss);
      if (verdict !== AGAIN) return verdict;
    }
    return WAITING;
  }

  /** The latest attempt may have happened. */
  async markUnknown(hasReturned: boolean): Promise<void> {
    const { run } = this.#context;
    const host = hostOf(this.#context);
    const { call, name: tool, args, prints } = this.#action;
    const open = { call, tool, args, prints, ...run.calls.get(call)?.open };
    await this.#client.write(() => unknownEntries(this.#client.own, open, run, host, hasReturned));
  }

  /** Tells those who share the effect what an attempt came to. An error here is a sure failure. */
  async settle(outcome: Attempt): Promise<void> {
    const client = this.#client;
    const { shown, args } = this.#action;
    const { userId } = this.#context.run.created;
    await client.write(() => {
      const effect = client.own;
      if (!effect || effect.status === "done") return [];
      // A success is the truth even if the claim has been ruled on since.
      if (outcome.type === "result")
        return [client.settling(effect, "done", { userId, args: shown ?? args, result: this.#keep(outcome.value) })];
      const isSure = effect.status === "claimed" && isClaimedBy(effect, client.caller) && !effect.mayHaveHappened;
      return isSure ? [client.settling(effect, "failed", { userId, error: messageOf(outcome.error) })] : [];
    });
    if (client.own) await client.announce(client.own);
  }

  /** A deploy may have given the tool its `once` while an effect was unknown. That one is seen through without a key. */
  async #takeKey(): Promise<void> {
    const { run } = this.#context;
    const { call, once } = this.#action;
    if (once === undefined || run.effects.onceKeys.has(call) || run.calls.get(call)?.open) return;
    const earlier = run.sharesLedger ? await this.#client.find() : undefined;
    if (earlier && earlier.status !== "failed") return;
    this.#context.add({ type: "call.keyed", call, once });
    this.#opened = undefined;
  }

  async #decide(effect: SharedEffect | undefined, loss: string | undefined): Promise<Verdict | Again> {
    const { run, codec } = this.#context;
    const { caller, once } = this.#client;
    const asked = run.questions.get(run.calls.get(caller.call)?.unknown ?? "");
    const given = codec.decode(asked?.answer) as Ruling | undefined;
    // The ledger has been forgotten since this call asked about it.
    if (!effect && given && !("retry" in given)) return toAttempt(given);
    if (!effect) return once !== undefined || run.effects.inherited.has(caller.call) ? this.#claim(effect) : undefined;

    const isOwn = isClaimedBy(effect, caller);
    if (effect.status === "claimed") return isOwn ? this.#claim(effect) : this.#awaitClaimant(effect);
    if (effect.status === "unknown") {
      const claimant = await claimantOf(this.#context, effect);
      const mayStart = loss === undefined && !asked && this.#isIdempotentRepeat(effect, claimant);
      return mayStart ? this.#claim(effect) : this.#findOut(effect, claimant, loss);
    }

    // Whoever settled it may have died before telling the others.
    await this.#client.announce(effect);
    if (effect.status === "done") return this.#adopt(effect, isOwn);
    const error = given && "error" in given ? given.error : isOwn ? effect.settled?.details?.error : undefined;
    if (effect.status === "retry" || (!isOwn && error === undefined)) return this.#claim(effect);
    return { type: "error", error: error ?? DID_NOT_HAPPEN };
  }

  /** With another user's key, the provider would replay that user's result. */
  #isIdempotentRepeat({ claim }: SharedEffect, claimant: RunState | undefined): boolean {
    if (this.#action.effect !== "idempotent" || (this.#client.once !== undefined && !this.#isSameUser(claimant)))
      return false;
    return claim.fingerprints.some((print) => this.#client.fingerprints.includes(print));
  }

  async #claim(seen: SharedEffect | undefined): Promise<undefined | Again> {
    const { run } = this.#context;
    const host = hostOf(this.#context);
    const { caller, fingerprints } = this.#client;
    const own = idempotencyKeyOf(run, caller.call);
    // After a sure failure the key is new, or a provider would replay its refusal.
    const idempotencyKey =
      seen?.status === "failed" ? keyFor(run.id, caller.call) : seen?.mayHaveHappened ? seen.claim.idempotencyKey : own;
    const attempt = this.#action.execute ? (run.calls.get(caller.call)?.attempts ?? 0) + 1 : 0;
    const claim = { effect: seen?.id ?? caller.identity, attempt, owner: host.owner, idempotencyKey, fingerprints };
    if (!(await this.#client.writeIfStill(seen, { type: "effect.claimed", ...caller, ...claim }))) return AGAIN;
    this.isClaimed = true;
    this.idempotencyKey = idempotencyKey === own ? undefined : idempotencyKey;
    return undefined;
  }

  /** Another call has the claim. This one waits while that is really being made, and no longer. */
  async #awaitClaimant(effect: SharedEffect): Promise<Waiting | Again> {
    const context = this.#context;
    const client = this.#client;
    const { claim } = effect;
    const claimant = await claimantOf(context, effect);
    if (!claimant || claimant.standing.stage.final || claimant.tasks.ended.has(claim.call)) {
      const hasStarted = !claimant || (claimant.calls.get(claim.call)?.attempts ?? -1) >= claim.attempt;
      const isFree = !hasStarted && !effect.mayHaveHappened;
      await client.writeIfStill(
        effect,
        isFree ? client.settling(effect, "retry") : { type: "effect.unknown", effect: effect.id },
      );
      return AGAIN;
    }
    if (!(await isBeingMade(context, effect, claimant))) return this.#ask(effect, claimant, undefined);
    const change = nextChange(context, client, effect);
    await (this.#seat ? this.#seat.freeWhile(change) : context.idle(change));
    return AGAIN;
  }

  /** What became of the latest claim, from `reconcile` or else from a person. */
  async #findOut(
    effect: SharedEffect,
    claimant: RunState | undefined,
    loss: string | undefined,
  ): Promise<Waiting | Again> {
    const isAsked = this.#context.run.questions.has(this.#questionOn(effect));
    const ruling = isAsked ? undefined : await reconcile(this.#context, this.#action, effect, claimant);
    return ruling ? this.#rule(effect, ruling, claimant) : this.#ask(effect, claimant, loss);
  }

  async #ask(effect: SharedEffect, claimant: RunState | undefined, loss: string | undefined): Promise<Waiting | Again> {
    const context = this.#context;
    const { call, name, args, describe } = this.#action;
    const id = this.#questionOn(effect);
    // This comes before the question, so that no ruling can pass it by.
    if (!(await this.#client.awaitRuling(effect, id))) return AGAIN;
    const earlier = `An earlier call${this.#isSameUser(claimant) ? `, in run "${claimant?.id}",` : ""} may have done this already.`;
    const startedAt = claimant?.calls.get(effect.claim.call)?.open?.at;
    const ruling = context.ask(call, {
      id,
      kind: "outcome_unknown",
      tool: name,
      args: describe?.() ?? context.run.calls.get(call)?.open?.args ?? args,
      reason: loss !== undefined && effect.claim.identity === this.#client.caller.identity ? loss : earlier,
      ...(this.#isSameUser(claimant) && {
        idempotencyKey: effect.claim.idempotencyKey,
        startedAt: startedAt ? new Date(startedAt).toISOString() : undefined,
      }),
    }) as Ruling | Waiting;
    return ruling === WAITING ? WAITING : this.#rule(effect, ruling, claimant);
  }

  #questionOn(effect: SharedEffect): string {
    const { call } = this.#action;
    return isClaimedBy(effect, this.#client.caller)
      ? `${call}:unknown-${this.#context.run.calls.get(call)?.attempts}`
      : `${call}:held-${effect.round}`;
  }

  async #rule(effect: SharedEffect, ruling: Ruling, claimant: RunState | undefined): Promise<Again> {
    const client = this.#client;
    const { userId } = (claimant ?? this.#context.run).created;
    const args = claimant?.argumentsOfAttempt(effect.claim.call);
    const entry =
      "result" in ruling
        ? client.settling(effect, "done", { userId, args, result: this.#keep(ruling.result) })
        : "error" in ruling
          ? client.settling(effect, "failed", { userId, error: ruling.error })
          : client.settling(effect, "retry");
    await client.writeIfStill(effect, entry, true);
    return AGAIN;
  }

  #adopt({ settled, claim }: SharedEffect, isOwn: boolean): CallOutcome {
    const { run, codec } = this.#context;
    const details = settled?.details;
    if (!details || details.userId !== run.created.userId)
      return { type: "result", value: undefined, earlier: { isTold: false } };
    const value = codec.decode(details.result);
    const isSameCall =
      isOwn || (claim.identity === this.#client.caller.identity && run.calls.get(this.#action.call)?.open);
    return isSameCall
      ? { type: "result", value }
      : { type: "result", value, earlier: { isTold: true, args: details.args } };
  }

  #isSameUser(claimant: RunState | undefined): boolean {
    return claimant !== undefined && claimant.created.userId === this.#context.run.created.userId;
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

  get #client(): LedgerClient {
    const { call, name: tool, args, prints, isTask } = this.#action;
    this.#opened ??= new LedgerClient(this.#context, call, { tool, args, prints, isTask });
    return this.#opened;
  }
}
