import { type ErrorInfo, messageOf, unless } from "../../machines/error.ts";
import { onAdmission } from "../../machines/handlers.ts";
import { Actor, type Behaviour } from "../dispatch/actor.ts";
import type { ActorView } from "../dispatch/inspector.ts";
import type { Stoppable } from "../dispatch/limit.ts";
import { stamp } from "../journal/entries.ts";
import type { Journal } from "../journal/journal.ts";
import type { Log } from "../journal/log.ts";
import type { RunState } from "../journal/run-state.ts";
import { type LogAddress, SharedLog } from "../journal/shared-log.ts";
import type { StoreConnection } from "../journal/store.ts";
import {
  type Contribution,
  type Place,
  type SessionEntry,
  type SessionLog,
  SessionState,
  type Turn,
} from "./session-state.ts";

/** What a mailbox needs of the runs that use it, wherever they are. */
export interface MailboxHost {
  readonly store: StoreConnection;
  readonly log: Log;
  readonly view: ActorView | undefined;
  /** Throws UNKNOWN_RUN if there is none. */
  stateOf(run: string): Promise<RunState>;
  /** Resolves when the test holds for the run, or when the waiter stops. */
  when(run: string, test: (state: RunState) => boolean, waiter: Stoppable): Promise<void>;
  cancel(run: string, reason: ErrorInfo): Promise<unknown>;
  /** What a run has added to its session, beyond its `earlier` turn if it has paused before. */
  contributionOf(run: RunState, earlier: Turn | undefined): Contribution | undefined;
}

type SessionMessage =
  /** A run wants a place in the queue. */
  | { readonly type: "turn.asked"; readonly run: string }
  /** A run has ended or paused in this process. */
  | { readonly type: "turn.settled"; readonly run: string }
  /** A run that waits has seen the one ahead of it give up its place. */
  | ({ readonly type: "turn.over" } & Place);

/** What comes with a message and is not plain data. They are kept in the order of their messages. */
interface Sender {
  readonly journal?: Journal;
  readonly state?: RunState;
  reply(result: Promise<unknown>): void;
}

const INTERRUPTED: ErrorInfo = { code: "INTERRUPTED", message: "A later message to its session interrupted it." };
const BUSY: ErrorInfo = {
  code: "SESSION_BUSY",
  message: 'Its session is in the middle of another turn. Send it again later, or use whenBusy: "queue".',
};

/**
 * One session's mailbox. The order of turns is the order in its log, so every process agrees on it. A session has no
 * lease of its own: it is held by a run, and whoever finds that run settled writes its turn and moves the queue on.
 */
export class Mailbox implements Behaviour<SessionMessage> {
  readonly log: SessionLog;
  readonly #host: MailboxHost;
  #actor: Actor<SessionMessage> | undefined;
  readonly #senders: Sender[] = [];
  #busy = 0;

  constructor(address: LogAddress, host: MailboxHost) {
    this.log = new SharedLog(host.store, address, () => new SessionState());
    this.#host = host;
  }

  /**
   * Gives a run its place, and admits or rejects one that is new. The process that made the run and the one that
   * claims it may both do this.
   */
  async admit(journal: Journal, isOwner: boolean): Promise<void> {
    const { state } = journal;
    const isUndecided = (): boolean => state.standing.stage.name === "PENDING" && !state.isOver;
    const joined = await journal.guard(this.#send({ type: "turn.asked", run: state.id }, { journal }));
    const entry = stamp(onAdmission(joined ? undefined : BUSY));
    if (!joined || !isOwner) await journal.decide(() => (isUndecided() ? [entry] : []));
    else if (isUndecided()) journal.add(entry);
  }

  /** Resolves once the run holds the session, or has stopped waiting for it. */
  async turnOf(run: RunState, waiter: Stoppable): Promise<void> {
    const place = { run: run.id, round: run.pauses };
    for (;;) {
      const { state } = this.log;
      const ahead = state.queue[state.indexOf(place) - 1];
      if (!ahead || waiter.isStopped) return;
      await this.#host
        .when(ahead.run, (other) => isOver(ahead, other), waiter)
        .catch(unless("UNKNOWN_RUN", "RUN_PRUNED"));
      if (waiter.isStopped) return;
      await this.#send({ type: "turn.over", ...ahead }, {});
    }
  }

  /** Writes the turn of a run that has just ended or paused here. If this fails, the next to come does it. */
  settled(run: RunState): Promise<unknown> {
    return this.#send({ type: "turn.settled", run: run.id }, { state: run }).catch((error) => this.fault(error));
  }

  /** The session, with the turns of all runs that have settled. */
  current(): Promise<SessionState> {
    return this.log.decide((session) => this.#catchUp(session, 0));
  }

  receive(message: SessionMessage): void {
    const { journal, state, reply } = this.#senders.shift() as Sender;
    switch (message.type) {
      case "turn.asked":
        return reply(this.#join(journal as Journal));
      case "turn.settled":
        return reply(this.#writeTurn(state as RunState));
      case "turn.over": {
        const place = { run: message.run, round: message.round };
        return reply(this.log.decide((session) => (session.indexOf(place) < 0 ? [] : this.#leaving(session, place))));
      }
    }
  }

  fault(error: unknown): void {
    this.#host.log.warn({ error: messageOf(error) }, "a session's turn could not be written yet");
  }

  /** A session that is not in use has no actor. */
  async #send(message: SessionMessage, sender: Omit<Sender, "reply">): Promise<unknown> {
    this.#actor ??= new Actor(this, this.#host.view?.child("session"));
    this.#busy++;
    try {
      return await new Promise((reply) => {
        this.#senders.push({ ...sender, reply });
        this.#actor?.send(message);
      });
    } finally {
      if (--this.#busy === 0) {
        this.#actor.stop();
        this.#actor = undefined;
      }
    }
  }

  /** Says no if the run would rather not wait. */
  async #join(journal: Journal): Promise<boolean> {
    const run = journal.state;
    const place = { run: run.id, round: run.pauses };
    const mode = run.pauses === 0 ? run.created.whenBusy : undefined;
    let joined = true;
    await this.log.decide(async (session) => {
      // The run is stored first: whoever finds its place in the queue will look for it.
      if (!journal.exists) await journal.commit();
      joined = true;
      if (session.hasGiven(place)) return [];
      const left = await this.#catchUp(session, session.summary?.before ?? 0, run);
      joined = mode !== "reject" || session.queue.length === left.filter((entry) => session.indexOf(entry) >= 0).length;
      if (!joined) return left;
      const { replaces } = run.created;
      const dropped = replaces === undefined ? [] : [{ type: "turn.dropped", run: replaces } as const];
      return [...left, ...dropped, { type: "turn.queued", ...place }];
    });
    if (mode !== "interrupt") return joined;
    const { state } = this.log;
    // From the back, so that none of them gets to start.
    for (const ahead of state.queue.slice(0, Math.max(state.indexOf(place), 0)).reverse())
      await this.#host.cancel(ahead.run, INTERRUPTED).catch(unless("UNKNOWN_RUN", "RUN_PRUNED"));
    return true;
  }

  #writeTurn(run: RunState): Promise<unknown> {
    return this.log.decide((session) => {
      const isPaused = session.paused.has(run.id);
      const place = session.queue.find((queued) => queued.run === run.id) ?? (isPaused && { run: run.id, round: -1 });
      return place ? this.#leaving(session, place, run) : [];
    });
  }

  /**
   * What a crash may have left unwritten: turns at the front of the queue that are over, and paused ones that have
   * ended, from the turn numbered `from` on.
   */
  async #catchUp(session: SessionState, from: number, known?: RunState): Promise<(SessionEntry & Place)[]> {
    const entries: (SessionEntry & Place)[] = [];
    let isHeld = false;
    for (const place of session.queue) {
      if (isHeld && place.run !== known?.id) continue;
      const left = await this.#leaving(session, place, place.run === known?.id ? known : undefined);
      isHeld ||= left.length === 0;
      entries.push(...left);
    }
    for (const { run, number } of session.paused.values()) {
      if (number >= from && run !== known?.id && !session.queue.some((place) => place.run === run))
        entries.push(...(await this.#leaving(session, { run, round: -1 })));
    }
    return entries;
  }

  /** The entry with which a run leaves its place, if it is done with it. Round -1 stands for a paused turn. */
  async #leaving(session: SessionState, place: Place, known?: RunState): Promise<(SessionEntry & Place)[]> {
    const run = known ?? (await this.#host.stateOf(place.run).catch(unless("UNKNOWN_RUN", "RUN_PRUNED")));
    if (!run) return place.round < 0 ? [] : [{ type: "turn.left", ...place }];
    if (place.round < 0 ? !run.standing.stage.final : !isOver(place, run)) return [];
    return [{ type: "turn.left", ...place, gave: this.#host.contributionOf(run, session.paused.get(run.id)) }];
  }
}

/** A run that is seen paused in the same round has been answered since, and is about to use the place. */
function isOver({ round }: Place, run: RunState): boolean {
  return run.pauses > round || run.standing.stage.final;
}
