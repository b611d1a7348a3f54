import { type ErrorInfo, messageOf } from "../../machines/error.ts";
import { onAdmission } from "../../machines/handlers.ts";
import { tellAncestors } from "../children/ancestors.ts";
import { Actor, type Behaviour } from "../dispatch/actor.ts";
import { Claimer, type ClaimerHost, type WorkRequest } from "../dispatch/claimer.ts";
import { Deadlines } from "../dispatch/deadlines.ts";
import { ActorView, type Inspect } from "../dispatch/inspector.ts";
import { Lease } from "../dispatch/lease.ts";
import { Limits } from "../dispatch/limits.ts";
import { KeepAlive, Underway } from "../dispatch/pace.ts";
import { Scheduler, type SchedulerLimits } from "../dispatch/scheduler.ts";
import { EventBus } from "../events/bus.ts";
import { followUntil } from "../events/follower.ts";
import { Relay } from "../events/relay.ts";
import { type Codec, type Created, type Encoded, type Entry, stamp, takesTurns } from "../journal/entries.ts";
import { type Fact, Journal, type JournalHost, Superseded } from "../journal/journal.ts";
import { Ledgers } from "../journal/ledger.ts";
import type { Log } from "../journal/log.ts";
import type { Presenter } from "../journal/presenter.ts";
import { Rejections } from "../journal/rejections.ts";
import type { RunState } from "../journal/run-state.ts";
import type { StoreConnection } from "../journal/store.ts";
import type { Notify } from "../notices/notice.ts";
import { Notifier } from "../notices/notifier.ts";
import type { MailboxHost } from "../sessions/mailbox.ts";
import { Sessions } from "../sessions/sessions.ts";
import type { RoutingExecutor } from "../steps/executor.ts";
import type { EffectProbe, Host, RunLimits } from "../steps/host.ts";
import type { Program } from "../steps/step.ts";
import { Claims, storeRetryMs } from "./claims.ts";
import { finishWithin, handOverAfterWrites, handOverNow, servesWrite, shareQueued } from "./handover.ts";
import { RunJournals } from "./journals.ts";
import { Programs } from "./programs.ts";
import { passRuling } from "./rulings.ts";
import { type Arrival, RunActor } from "./run-actor.ts";

export interface SupervisorOptions<Routes extends RoutingExecutor> {
  readonly owner: string;
  readonly store: StoreConnection;
  readonly programs: ReadonlyMap<string, Program>;
  readonly presenter: Presenter;
  readonly log: Log;
  readonly limits: SchedulerLimits & RunLimits;
  readonly inspect: Inspect | undefined;
  /** What sessions need from above. */
  readonly turns: Pick<MailboxHost, "contributionOf"> & {
    cancel(supervisor: Supervisor, id: string, reason: ErrorInfo): Promise<RunState>;
  };
  /** Makes the way from this supervisor's runs to all others. It is called last, on a supervisor that is ready. */
  executorFor(supervisor: Supervisor): Routes;
  readonly probe: EffectProbe | undefined;
  readonly sandbox?: Host["sandbox"];
  readonly notify: Notify | undefined;
}

type SupervisorMessage =
  | { readonly type: "run.claimed"; readonly id: string }
  /** With `retryMs`, a failed write stopped it. */
  | { readonly type: "run.left"; readonly id: string; readonly retryMs: number | undefined }
  /** The time for which it was postponed is over. */
  | { readonly type: "run.due"; readonly id: string }
  | WorkRequest;

/** The root actor. It decides which runs this process owns, and gives each an actor for as long as it does. */
export class Supervisor<Routes extends RoutingExecutor = RoutingExecutor>
  implements Behaviour<SupervisorMessage>, Host, JournalHost, ClaimerHost
{
  readonly owner: string;
  readonly store: StoreConnection;
  readonly lease: Lease;
  readonly scheduler: Scheduler;
  readonly bus: EventBus;
  readonly relay: Relay;
  readonly codec: Codec;
  readonly presenter: Presenter;
  readonly log: Log;
  readonly view: ActorView | undefined;
  readonly programs: Programs;
  readonly journals: RunJournals = new RunJournals(this);
  readonly claims: Claims = new Claims(this);
  readonly settings: RunLimits;
  readonly executor: Routes;
  readonly probe: EffectProbe | undefined;
  readonly sandbox: Host["sandbox"];
  readonly effects = new Underway();
  readonly deadlines = new Deadlines();
  readonly keepAlive = new KeepAlive();
  readonly rejections: Rejections;
  readonly sessions: Sessions;
  readonly ledgers: Ledgers;
  readonly notify: Notify | undefined;
  readonly #actor: Actor<SupervisorMessage>;
  readonly #active = new Map<string, RunActor>();
  #claimer: Claimer | undefined;
  #notifier: Notifier | undefined;
  #limits: Limits | undefined;
  #closing = false;
  /** The time for draining is up: only writes under way go on. */
  #isLeaving = false;

  constructor(options: SupervisorOptions<Routes>) {
    const { owner, store, programs, presenter, log, limits, inspect, turns } = options;
    this.owner = owner;
    this.store = store;
    this.codec = presenter.codec;
    this.presenter = presenter;
    this.log = log;
    this.settings = limits;
    this.probe = options.probe;
    this.sandbox = options.sandbox;
    this.notify = options.notify;
    this.bus = new EventBus(presenter, log);
    this.rejections = new Rejections(store);
    this.ledgers = new Ledgers(store);
    this.programs = new Programs(programs);
    this.lease = new Lease(store, limits.leaseMs, log);
    this.relay = new Relay(this);
    const report = (error: unknown): void => log.warn({ error: messageOf(error) }, "the inspector threw");
    this.view = inspect && ActorView.root("supervisor", inspect, report);
    this.#actor = new Actor(this, this.view);
    this.scheduler = new Scheduler(limits, this.view?.child("scheduler"), this.fault);
    this.sessions = new Sessions({
      contributionOf: turns.contributionOf,
      cancel: (id, reason) => turns.cancel(this, id, reason),
      store,
      log,
      view: this.view,
      stateOf: (id) => this.storedState(id),
      when: (id, test, waiter) => followUntil({ store, journals: store, bus: this.bus }, id, test, waiter),
    });
    this.executor = options.executorFor(this);
  }

  send(message: SupervisorMessage): void {
    this.#actor.send(message);
  }

  receive(message: SupervisorMessage): void {
    switch (message.type) {
      case "run.claimed": {
        const run = this.#active.get(message.id);
        return run && this.#start(run);
      }
      case "run.left":
        if (message.retryMs !== undefined) this.claims.postpone(message.id, message.retryMs);
        return this.keepAlive.release();
      case "run.due":
        this.claims.postponed.delete(message.id);
        // A runtime with no workers would own the run for ever, and never start it.
        return void this.claims.take(message.id, this.scheduler.load.slots > 0);
      case "work.requested":
        return shareQueued(this.#active, message, this);
    }
  }

  readonly fault = (error: unknown): void => this.log.error({ error: messageOf(error) }, "an actor failed");

  /** Takes over the runs that need an owner, now and from now on. */
  async recover(): Promise<void> {
    await this.lease.taken;
    if (this.notify) this.notifier.wake();
    const { versionedNames } = this.programs;
    if (versionedNames.length === 0 || this.scheduler.load.slots === 0 || this.#closing) return;
    this.#claimer = new Claimer(this, versionedNames);
    await this.#claimer.start();
  }

  get isClosing(): boolean {
    return this.#closing;
  }

  get notifier(): Notifier {
    this.#notifier ??= new Notifier(this, this.notify);
    return this.#notifier;
  }

  get limits(): Limits {
    const { store, bus } = this;
    this.#limits ??= new Limits(this, (id, test, until) =>
      followUntil({ store, journals: store, bus }, id, test, until),
    );
    return this.#limits;
  }

  actorOf(id: string): RunActor | undefined {
    return this.#active.get(id);
  }

  stateOf(id: string): RunState | undefined {
    return this.#active.get(id)?.journal.state;
  }

  /** A run's state as the store bears it out, whoever owns it. */
  storedState(id: string): Promise<RunState> {
    return this.journals.visit(id, async (journal) => {
      await journal.sync();
      return journal.state;
    });
  }

  /** Whether a new run would have to wait, with no room left to do so. */
  isFullFor(tenantId: string | undefined): boolean {
    const { scheduler, store } = this;
    // With a shared queue, only runs that wait for their sessions or limits wait here.
    return (!store.sharedQueue || scheduler.heldBack > 0) && scheduler.isFullFor(tenantId);
  }

  /** Admits a new run or rejects it. The journal's first commit fails with Superseded if the id is taken. */
  begin(
    id: string,
    created: Created,
    refusal: ErrorInfo | undefined,
    arrival: Arrival,
    inherited: readonly Entry[] = [],
  ): Journal {
    const turnedAway = refusal?.code === "QUEUE_FULL";
    const journal = Journal.create(
      id,
      this.#withReaders(id, created),
      turnedAway ? { store: this.rejections, tell: this.tell } : this,
    );
    if (!refusal) for (const entry of inherited) journal.add(entry);
    // A turn stays PENDING until its session has said whether it may wait.
    if (refusal || !takesTurns(created)) journal.add(stamp(onAdmission(refusal)));
    if (refusal || created.startAt !== undefined) return journal;
    if (!this.keeps(created)) {
      if (takesTurns(created)) this.sessions.enter(journal);
      return journal;
    }
    journal.add({ type: "run.claimed", owner: this.owner });
    this.activate(journal, arrival);
    return journal;
  }

  /** It does not queue behind other visits: one of those may be waiting for the very call that has this to tell. */
  async passRuling(id: string, question: string, answerFor: (userId: string | undefined) => Encoded): Promise<void> {
    const woken = await passRuling((run, work) => this.journals.visitOutOfTurn(run, work), id, question, answerFor);
    if (woken && this.programs.has(woken.created)) void this.claims.take(woken.id, false);
  }

  hears({ id, created, standing }: RunState): boolean {
    const concernsOthers = standing.dueAt || takesTurns(created) || created.limits || created.parent;
    return Boolean(concernsOthers || this.view || this.bus.hears(id));
  }

  readonly tell = (fact: Fact, state: RunState, own: boolean): void => {
    this.bus.tell(fact, state, own);
    if (this.view) this.#active.get(state.id)?.context.views?.stored(fact, state);
    if (!own) return;
    if (state.standing.dueAt) this.#claimer?.wakeAt(state.standing.dueAt);
    if (takesTurns(state.created)) this.sessions.tell(fact, state);
    if (state.created.limits) this.limits.tell(fact, state);
    if (state.created.parent) tellAncestors(fact.entry, state, (id) => this.#active.get(id)?.context);
  };

  /**
   * Lets owned runs go on for up to `drainMs`, then hands over those that are left. A write that is cut off has an
   * unknown outcome, so one that is under way may go on until `timeoutMs` have passed in all.
   */
  async drain(drainMs: number, timeoutMs: number): Promise<void> {
    this.#closing = true;
    const stoppedClaiming = this.#claimer?.stop();
    await finishWithin(drainMs, () => [
      ...this.journals.visits,
      ...(this.#notifier?.work ?? []),
      ...Array.from(this.#active.values(), (run) => run.left),
    ]);
    this.#isLeaving = true;
    const writing = handOverAfterWrites(this.#active, timeoutMs - drainMs);
    if (writing) await writing;
    this.scheduler.halt();
    this.store.stopRetrying?.();
    await handOverNow(this.#active);
    await Promise.all([this.sessions.written(), this.#limits?.flush(), stoppedClaiming, this.#notifier?.stop()]);
    await this.relay.mailboxes?.close();
    this.lease.stop();
  }

  forget(journal: Journal, error: Error | undefined): void {
    const { id } = journal.state;
    const actor = this.#active.get(id);
    if (actor?.journal === journal) this.#active.delete(id);
    this.bus.observer?.left(journal.state);
    if (!error && journal.state.pausesOften) this.journals.keep(journal);
    // The store may still show this process as the owner, so nobody else will come for it.
    const hasFailed = error !== undefined && !(error instanceof Superseded);
    const retryMs = hasFailed ? storeRetryMs(actor?.recoveries ?? 0) : undefined;
    this.send({ type: "run.left", id, retryMs });
  }

  /**
   * Whether a run that is started or answered here also runs here. With a shared queue it does only if it can start
   * at once and pass nobody over, and a child never does, so that a tree spreads over the workers.
   */
  keeps(created: Created): boolean {
    const { sharedQueue } = this.store;
    if (!this.programs.has(created)) return false;
    return sharedQueue
      ? !created.parent && this.scheduler.freeSlots > sharedQueue.ahead
      : this.scheduler.load.slots > 0;
  }

  /** A run that starts elsewhere could be over before its readers had asked its owner for the text. */
  #withReaders(id: string, created: Created): Created {
    if (!created.watched) return created;
    const { parent } = created;
    const readers = new Set(parent && this.#active.get(parent.id)?.context.readers);
    const isReadHere = this.bus.hasSubscribers(id) || this.bus.hasSubscribers(parent?.id ?? id);
    if (isReadHere && !this.keeps(created)) readers.add(this.owner);
    return readers.size > 0 || created.readers ? { ...created, readers: [...readers] } : created;
  }

  activate(journal: Journal, arrival: Arrival): RunActor {
    const { id, created } = journal.state;
    const place = created.parent && this.#active.get(created.parent.id)?.context.jobFor(id, 0);
    const actor = new RunActor(journal, this.programs.of(created, id), this, place ? { ...arrival, place } : arrival);
    this.#active.set(id, actor);
    this.keepAlive.hold();
    this.send({ type: "run.claimed", id });
    return actor;
  }

  #start(run: RunActor): void {
    const mayStay = !this.#isLeaving || servesWrite(this.#active, run.journal.state);
    run.send(mayStay ? { type: "claimed" } : { type: "hand_over", when: "now" });
  }
}
