import { backoffMs } from "../../machines/backoff.ts";
import { isTroupeError, messageOf } from "../../machines/error.ts";
import { isSettled } from "../../machines/run.ts";
import { withDueAnswers } from "../journal/due-answers.ts";
import type { Created, Encoded, Entry } from "../journal/entries.ts";
import type { Journal } from "../journal/journal.ts";
import type { RunState } from "../journal/run-state.ts";
import { advance } from "../journal/standing.ts";
import type { Host } from "../steps/host.ts";
import { expireWait, finishEnding } from "./ending.ts";
import type { RunJournals } from "./journals.ts";
import type { Programs } from "./programs.ts";
import type { Arrival, RunActor } from "./run-actor.ts";

interface ClaimsHost extends Host {
  readonly programs: Programs;
  readonly journals: RunJournals;
  readonly isClosing: boolean;
  actorOf(id: string): RunActor | undefined;
  keeps(created: Created): boolean;
  activate(journal: Journal, arrival: Arrival): RunActor;
  send(message: { readonly type: "run.due"; readonly id: string }): void;
}

/** How soon a run that a failed write has stopped is tried again. It doubles with each recovery that gets nowhere. */
const STORE_RETRY_MS = 1000;
/** How long a run that this code cannot continue is left alone. Another process may be able to. */
const POSTPONE_MS = 60_000;

/** Makes this process the owner of a stored run, if the run needs one and this code can continue it. */
export class Claims {
  /** Runs that will be tried again from here, after a wait. */
  readonly postponed = new Set<string>();
  readonly #host: ClaimsHost;

  constructor(host: ClaimsHost) {
    this.#host = host;
  }

  /** Appends what is `asked` and the answers that are due, and in the same append claims the run if it then has work to do and no live owner. */
  async claim(
    journal: Journal,
    asked: (state: RunState) => readonly Entry[] = () => [],
    offered = false,
    answers?: ReadonlyMap<string, Encoded>,
  ): Promise<void> {
    const host = this.#host;
    const changes = (state: RunState): readonly Entry[] =>
      state.hasWaits ? withDueAnswers(state, asked(state), host.codec) : asked(state);
    await expireWait(journal, host);
    const { id, created, standing } = journal.state;
    if (standing.stage.final || host.actorOf(id)?.journal === journal) return journal.decide(changes);
    if (!journal.state.stopping) {
      // A parent may run where its child's version is missing. The child is left to a worker that has it.
      if (created.parent && !host.programs.has(created) && host.programs.hasAnyVersionOf(created.agent))
        return journal.decide(changes);
      const program = host.programs.of(created, id);
      program.check(journal.state, answers);
      if (program.rehearse && journal.state.lastOwner !== host.owner) await program.rehearse(journal.state, answers);
    }

    const { position } = journal;
    const { owner } = standing;
    // A run that names this process and has no actor here was stopped by a failed write.
    const orphaned = owner !== undefined && (owner === host.owner || (await this.#isAbandoned(journal.state, owner)));
    if (journal.state.stopping) {
      if (owner === undefined || orphaned) await finishEnding(journal, host);
      return journal.decide(changes);
    }
    let claimed = false;
    // Another may append after the claim, and before the actor has begun to watch.
    let hasChanged = false;
    const unwatch = host.store.watch(id, () => (hasChanged = true), true);
    const decided = journal.decide((state) => {
      const entries = changes(state);
      const after = entries.reduce(advance, state.standing);
      // An owner that has written since we looked is not silent after all.
      const free =
        after.owner === undefined || after.owner === host.owner || (orphaned && journal.position === position);
      // A parent that is draining still needs its children.
      const isWelcome = !host.isClosing || host.actorOf(created.parent?.id ?? "") !== undefined;
      const isEarly = after.epoch === 0 && (after.dueAt ?? 0) > Date.now();
      claimed =
        free && !isEarly && !isSettled(after.stage) && !state.stopping && isWelcome && (offered || host.keeps(created));
      return claimed ? [...entries, { type: "run.claimed", owner: host.owner }] : entries;
    });
    await decided.catch((error) => {
      unwatch();
      // A failed append may have been stored all the same, and nobody else comes for a live owner's run.
      if (claimed && error.code === "STORE_FAILED") this.postpone(id, STORE_RETRY_MS);
      throw error;
    });
    if (claimed) {
      // One that has waited in the store has its place by when it came, not by when it was found.
      const place = offered
        ? { seniority: created.at, deadline: created.deadline ?? Number.POSITIVE_INFINITY }
        : undefined;
      const actor = host.activate(journal, { orphaned, place });
      if (hasChanged) actor.send({ type: "journal.noticed" });
    }
    unwatch();
  }

  /**
   * Claims a run if it needs an owner, and says whether it is now seen to, here or elsewhere. One that cannot be
   * continued here is logged and left untouched.
   */
  async take(id: string, offered = true): Promise<boolean> {
    const host = this.#host;
    if (host.isClosing || this.postponed.has(id)) return false;
    try {
      const recoverer = { owner: host.owner, lease: host.lease, maxRecoveries: host.settings.maxRecoveries };
      await host.journals.visit(id, (journal) => this.claim(journal, undefined, offered), recoverer);
      return !host.isClosing && !this.postponed.has(id);
    } catch (error) {
      if (isTroupeError(error) && (error.code === "UNKNOWN_RUN" || error.code === "RUN_PRUNED")) return true;
      if (host.isClosing) return false;
      host.log.warn({ runId: id, error: messageOf(error) }, "cannot continue a stored run");
      // A later try would have the same code.
      if (isTroupeError(error) && error.code === "UNKNOWN_VERSION") return false;
      this.postpone(id, isTroupeError(error) && error.code !== "STORE_FAILED" ? POSTPONE_MS : STORE_RETRY_MS);
      return false;
    }
  }

  /** A run that its owner may yet come back to is looked at again. */
  async #isAbandoned(run: RunState, owner: string): Promise<boolean> {
    const delayMs = await this.#host.lease.takeoverDelayMs(run, owner);
    if (delayMs) this.postpone(run.id, delayMs);
    return delayMs === 0;
  }

  postpone(id: string, delayMs: number): void {
    if (this.postponed.has(id)) return;
    this.postponed.add(id);
    setTimeout(() => this.#host.send({ type: "run.due", id }), delayMs).unref();
  }
}

export function storeRetryMs(recoveries: number): number {
  return backoffMs(recoveries, STORE_RETRY_MS, POSTPONE_MS);
}
