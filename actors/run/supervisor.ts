import { backoffMs } from "../../machines/backoff.ts";
import { type ErrorInfo, isTroupeError, messageOf, TroupeError } from "../../machines/error.ts";
import { onAdmission } from "../../machines/handlers.ts";
import { isSettled } from "../../machines/run.ts";
import { tellAncestors } from "../children/ancestors.ts";
import { type Address, type Behaviour, type Inspect, shieldInspector, startActor } from "../dispatch/actor.ts";
import { Claimer, type ClaimerHost, type WorkRequest } from "../dispatch/claimer.ts";
import { Lease } from "../dispatch/lease.ts";
import { Limits } from "../dispatch/limits.ts";
import { KeepAlive } from "../dispatch/pace.ts";
import { Scheduler, type SchedulerLimits } from "../dispatch/scheduler.ts";
import { EventBus } from "../events/bus.ts";
import { followUntil } from "../events/follower.ts";
import { Relay } from "../events/relay.ts";
import { withDueAnswers } from "../journal/due-answers.ts";
import { type Codec, type Created, type Encoded, type Entry, stamp, takesTurns } from "../journal/entries.ts";
import { type Fact, Journal, type JournalHost, Superseded } from "../journal/journal.ts";
import { Ledgers } from "../journal/ledger.ts";
import type { Log } from "../journal/log.ts";
import type { Presenter } from "../journal/presenter.ts";
import { type Recoverer, readJournal } from "../journal/read-run.ts";
import { Rejections } from "../journal/rejections.ts";
import type { RunState } from "../journal/run-state.ts";
import { advance, type Versioned, versionedName } from "../journal/standing.ts";
import type { Page, StoreConnection } from "../journal/store.ts";
import type { Notify } from "../notices/notice.ts";
import { Notifier } from "../notices/notifier.ts";
import type { MailboxHost } from "../sessions/mailbox.ts";
import { Sessions } from "../sessions/sessions.ts";
import type { RoutingExecutor } from "../steps/executor.ts";
import type { EffectProbe, Host, RunLimits } from "../steps/host.ts";
import type { Program } from "../steps/step.ts";
import { expireWait, finishEnding } from "./ending.ts";
import { PausedRuns } from "./paused-runs.ts";
import { passRuling } from "./rulings.ts";
import { type Arrival, RunActor } from "./run-actor.ts";

export interface SupervisorOptions<Routes extends RoutingExecutor> {
  readonly owner: string;
  readonly store: StoreConnection;
  /** By the versioned name of the runs that each continues. The first of a name takes its new runs. */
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

/** How soon a run that a failed write has stopped is tried again. It doubles with each recovery that gets nowhere. */
const STORE_RETRY_MS = 1000;
/** How long a run that this code cannot continue is left alone. Another process may be able to. */
const POSTPONE_MS = 60_000;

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
  readonly inspected: boolean;
  readonly address: Address<SupervisorMessage>;
  readonly settings: RunLimits;
  readonly executor: Routes;
  readonly probe: EffectProbe | undefined;
  readonly sandbox: Host["sandbox"];
  readonly effects = new Set<Promise<unknown>>();
  readonly keepAlive = new KeepAlive();
  readonly rejections: Rejections;
  readonly sessions: Sessions;
  readonly ledgers: Ledgers;
  readonly postponed = new Set<string>();
  readonly notify: Notify | undefined;
  readonly #programs: ReadonlyMap<string, Program>;
  readonly #forNewRuns: ReadonlyMap<string, Program>;
  readonly #active = new Map<string, RunActor>();
  /** The latest work on each journal that has no actor here, so that this process never races itself. */
  readonly #visits = new Map<string, Promise<unknown>>();
  readonly #maxQueued: number;
  #claimer: Claimer | undefined;
  #notifier: Notifier | undefined;
  #limits: Limits | undefined;
  #paused: PausedRuns | undefined;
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
    this.inspected = inspect !== undefined;
    this.settings = limits;
    this.probe = options.probe;
    this.sandbox = options.sandbox;
    this.notify = options.notify;
    this.bus = new EventBus(presenter, log);
    this.rejections = new Rejections(store);
    this.ledgers = new Ledgers(store);
    this.#programs = programs;
    this.#forNewRuns = new Map([...programs.values()].toReversed().map((program) => [program.name, program]));
    this.#maxQueued = limits.maxQueued;
    this.lease = new Lease(store, limits.leaseMs, log);
    this.relay = new Relay(this);
    const shielded =
      inspect && shieldInspector(inspect, (error) => log.warn({ error: messageOf(error) }, "the inspector threw"));
    const root = startActor<SupervisorMessage>(this, { id: "supervisor", inspect: shielded });
    this.address = root;
    this.scheduler = new Scheduler(limits, root, this.fault);
    this.sessions = new Sessions({
      contributionOf: turns.contributionOf,
      cancel: (id, reason) => turns.cancel(this, id, reason),
      store,
      log,
      root,
      stateOf: (id) => this.storedState(id),
      when: (id, test, waiter) => followUntil({ store, journals: store, bus: this.bus }, id, test, waiter),
    });
    this.executor = options.executorFor(this);
  }

  send(message: SupervisorMessage): void {
    this.address.send(message);
  }

  receive(message: SupervisorMessage): void {
    switch (message.type) {
      case "run.claimed": {
        const run = this.#active.get(message.id);
        return run && this.#start(run);
      }
      case "run.left":
        if (message.retryMs !== undefined) this.#postpone(message.id, message.retryMs);
        return this.keepAlive.release();
      case "run.due":
        this.postponed.delete(message.id);
        // A runtime with no workers would own the run for ever, and never start it.
        return void this.take(message.id, this.scheduler.load.slots > 0);
      case "work.requested":
        return this.#share(message);
    }
  }

  readonly fault = (error: unknown): void => this.log.error({ error: messageOf(error) }, "an actor failed");

  /** Takes over the runs that need an owner, now and from now on. */
  async recover(): Promise<void> {
    await this.lease.taken;
    if (this.notify) this.notifier.wake();
    if (this.#programs.size === 0 || this.scheduler.load.slots === 0 || this.#closing) return;
    this.#claimer = new Claimer(this, [...this.#programs.keys()]);
    await this.#claimer.start();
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
    return this.visit(id, async (journal) => {
      await journal.sync();
      return journal.state;
    });
  }

  runs(run: Versioned): boolean {
    return this.#programs.has(versionedName(run));
  }

  /** The code for a new run: the first of that name, unless a version is asked for. */
  programFor(agent: string, version?: string | null): Program {
    return (version === undefined && this.#forNewRuns.get(agent)) || this.programOf({ agent, version });
  }

  programOf(run: Versioned, runId?: string): Program {
    const program = this.#programs.get(versionedName(run));
    if (program) return program;
    const { agent, version } = run;
    if (this.#forNewRuns.has(agent)) {
      const needs = runId === undefined ? "This needs" : `Run "${runId}" is untouched. It needs`;
      throw new TroupeError(
        "UNKNOWN_VERSION",
        `${needs} version "${version}" of "${agent}", which this runtime lacks. List that version in \`agents\`, or use a runtime that has it.`,
      );
    }
    const needs = runId === undefined ? "There is no agent" : `Run "${runId}" needs the agent`;
    const known =
      [...this.#forNewRuns.keys()]
        .toReversed()
        .map((name) => `"${name}"`)
        .join(", ") || "none";
    throw new TroupeError(
      "UNKNOWN_AGENT",
      `${needs} "${agent}", and this runtime has ${known}. List it in \`agents\`.`,
    );
  }

  calleeVersion(parent: Created, agent: string): string | null | undefined {
    return this.programOf(parent).calleeVersions?.get(agent);
  }

  /** Whether a new run would have to wait, with no room left to do so. */
  isFullFor(tenantId: string | undefined): boolean {
    const { sharedQueue } = this.store;
    const { scheduler } = this;
    if (!sharedQueue) return scheduler.isFullFor(tenantId);
    // Runs that wait here for their sessions or limits are not in the shared queue.
    if (scheduler.heldBack > 0 && scheduler.isFullFor(tenantId)) return true;
    return scheduler.freeSlots <= sharedQueue.ahead && sharedQueue.holds(this.#maxQueued, tenantId);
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
    if (!this.#keeps(created)) {
      this.store.sharedQueue?.expect(id, created.tenantId);
      if (takesTurns(created)) this.sessions.enter(journal);
      return journal;
    }
    journal.add({ type: "run.claimed", owner: this.owner });
    this.#activate(journal, arrival);
    return journal;
  }

  /** Does `work` on a run's journal: its actor's if it has one here, and otherwise one read from the store. */
  visit<Result>(id: string, work: (journal: Journal) => Promise<Result>, recoverer?: Recoverer): Promise<Result> {
    const go = (): Promise<Result> => this.#withJournal(id, work, recoverer);
    const visit = this.#visits.get(id)?.then(go, go) ?? go();
    const forget = (): boolean => this.#visits.get(id) === visit && this.#visits.delete(id);
    this.#visits.set(id, visit);
    visit.then(forget, forget);
    return visit;
  }

  /** It does not queue behind other visits: one of those may be waiting for the very call that has this to tell. */
  async passRuling(id: string, question: string, answerFor: (userId: string | undefined) => Encoded): Promise<void> {
    const woken = await passRuling((run, work) => this.#withJournal(run, work), id, question, answerFor);
    if (woken && this.runs(woken.created)) void this.take(woken.id, false);
  }

  async #withJournal<Result>(
    id: string,
    work: (journal: Journal) => Promise<Result>,
    recoverer?: Recoverer,
  ): Promise<Result> {
    const read = (): Promise<Page> =>
      recoverer ? readJournal(this.store, id, recoverer) : this.rejections.read(id, 0);
    for (;;) {
      const active = this.#active.get(id)?.journal;
      const kept = active || !this.#paused ? undefined : await this.#paused.take(id);
      const journal = active ?? kept ?? Journal.from(id, await read(), this);
      try {
        return await work(journal);
      } catch (error) {
        if (!(error instanceof Superseded)) throw error;
      } finally {
        // One that has been claimed is kept when its actor lets go of it.
        if (kept && !kept.isOwned) this.#paused?.keep(kept);
      }
    }
  }

  /** Appends what is `asked` and the answers that are due, and in the same append claims the run if it then has work to do and no live owner. */
  async claim(
    journal: Journal,
    asked: (state: RunState) => readonly Entry[] = () => [],
    offered = false,
    answers?: ReadonlyMap<string, Encoded>,
  ): Promise<void> {
    const changes = (state: RunState): readonly Entry[] =>
      state.hasWaits ? withDueAnswers(state, asked(state), this.codec) : asked(state);
    await expireWait(journal, this);
    const { id, created, standing } = journal.state;
    if (standing.stage.final || this.#active.get(id)?.journal === journal) return journal.decide(changes);
    if (!journal.state.stopping) {
      // A parent may run where its child's version is missing. The child is left to a worker that has it.
      if (created.parent && !this.runs(created) && this.#forNewRuns.has(created.agent)) return journal.decide(changes);
      const program = this.programOf(created, id);
      program.check(journal.state, answers);
      if (program.rehearse && journal.state.lastOwner !== this.owner) await program.rehearse(journal.state, answers);
    }

    const { position } = journal;
    const { owner } = standing;
    // A run that names this process and has no actor here was stopped by a failed write.
    const orphaned = owner !== undefined && (owner === this.owner || (await this.#isAbandoned(journal.state, owner)));
    if (journal.state.stopping) {
      if (owner === undefined || orphaned) await finishEnding(journal, this);
      return journal.decide(changes);
    }
    let claimed = false;
    const decided = journal.decide((state) => {
      const entries = changes(state);
      const after = entries.reduce(advance, state.standing);
      // An owner that has written since we looked is not silent after all.
      const free =
        after.owner === undefined || after.owner === this.owner || (orphaned && journal.position === position);
      // A parent that is draining still needs its children.
      const isWelcome = !this.#closing || this.#active.has(created.parent?.id ?? "");
      const isEarly = after.epoch === 0 && (after.dueAt ?? 0) > Date.now();
      claimed =
        free &&
        !isEarly &&
        !isSettled(after.stage) &&
        !state.stopping &&
        isWelcome &&
        (offered || this.#keeps(created));
      return claimed ? [...entries, { type: "run.claimed", owner: this.owner }] : entries;
    });
    await decided.catch((error) => {
      // A failed append may have been stored all the same, and nobody else comes for a live owner's run.
      if (claimed && error.code === "STORE_FAILED") this.#postpone(id, STORE_RETRY_MS);
      throw error;
    });
    if (claimed) {
      // One that has waited in the store has its place by when it came, not by when it was found.
      const place = offered
        ? { seniority: created.at, deadline: created.deadline ?? Number.POSITIVE_INFINITY }
        : undefined;
      this.#activate(journal, { orphaned, place }).send({ type: "journal.noticed" });
    }
  }

  /**
   * Claims a run if it needs an owner, and says whether it is now seen to, here or elsewhere. One that cannot be
   * continued here is logged and left untouched.
   */
  async take(id: string, offered = true): Promise<boolean> {
    if (this.#closing || this.postponed.has(id)) return false;
    try {
      const recoverer = { owner: this.owner, lease: this.lease, maxRecoveries: this.settings.maxRecoveries };
      await this.visit(id, (journal) => this.claim(journal, undefined, offered), recoverer);
      return !this.#closing && !this.postponed.has(id);
    } catch (error) {
      if (isTroupeError(error) && (error.code === "UNKNOWN_RUN" || error.code === "RUN_PRUNED")) return true;
      if (this.#closing) return false;
      this.log.warn({ runId: id, error: messageOf(error) }, "cannot continue a stored run");
      // A later try would have the same code.
      if (isTroupeError(error) && error.code === "UNKNOWN_VERSION") return false;
      this.#postpone(id, isTroupeError(error) && error.code !== "STORE_FAILED" ? POSTPONE_MS : STORE_RETRY_MS);
      return false;
    }
  }

  readonly tell = (fact: Fact, state: RunState, own: boolean): void => {
    this.bus.tell(fact, state, own);
    if (this.inspected) this.#active.get(state.id)?.context.views?.stored(fact, state);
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
      ...this.#visits.values(),
      ...(this.#notifier?.work ?? []),
      ...Array.from(this.#active.values(), (run) => run.left),
    ]);
    this.#isLeaving = true;
    const leaving = [...this.#active.values()].filter((run) => !this.#servesWrite(run.journal.state));
    // All of them first, or one might start a call on the worker that another has just left.
    for (const { context } of leaving) context.isLeaving = true;
    for (const run of leaving.toReversed()) run.send({ type: "hand_over", when: "after_writes" });
    const writing = (): Promise<unknown>[] =>
      leaving.filter(({ context }) => !context.isStopped).map((run) => run.left);
    if (timeoutMs > drainMs) await finishWithin(timeoutMs - drainMs, writing);
    this.scheduler.halt();
    this.store.stopRetrying?.();
    const left = [...this.#active.values()];
    for (const run of left) run.send({ type: "hand_over", when: "now" });
    await Promise.all(left.map((run) => run.left));
    await Promise.all([this.sessions.written(), this.#limits?.flush(), stoppedClaiming, this.#notifier?.stop()]);
    await this.relay.mailboxes?.close();
    this.lease.stop();
  }

  forget(journal: Journal, error: Error | undefined): void {
    const { id } = journal.state;
    const actor = this.#active.get(id);
    if (actor?.journal === journal) this.#active.delete(id);
    this.bus.observer?.left(journal.state);
    if (!error && journal.state.pausesOften) {
      this.#paused ??= new PausedRuns(this);
      this.#paused.keep(journal);
    }
    // The store may still show this process as the owner, so nobody else will come for it.
    const hasFailed = error !== undefined && !(error instanceof Superseded);
    const retryMs = hasFailed ? backoffMs(actor?.recoveries ?? 0, STORE_RETRY_MS, POSTPONE_MS) : undefined;
    this.send({ type: "run.left", id, retryMs });
  }

  /** A run that its owner may yet come back to is looked at again. */
  async #isAbandoned(run: RunState, owner: string): Promise<boolean> {
    const delayMs = await this.lease.takeoverDelayMs(run, owner);
    if (delayMs) this.#postpone(run.id, delayMs);
    return delayMs === 0;
  }

  /** Whether a write under way here, at any height above the run, cannot finish without it. */
  #servesWrite({ id, created: { parent } }: RunState): boolean {
    const above = parent && this.#active.get(parent.id)?.context;
    return above !== undefined && (above.isWritingThrough(id) || this.#servesWrite(above.run));
  }

  /**
   * Whether a run that is started or answered here also runs here. With a shared queue it does only if it can start
   * at once and pass nobody over, and a child never does, so that a tree spreads over the workers.
   */
  #keeps(created: Created): boolean {
    const { sharedQueue } = this.store;
    if (!this.runs(created)) return false;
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
    if (isReadHere && !this.#keeps(created)) readers.add(this.owner);
    return readers.size > 0 || created.readers ? { ...created, readers: [...readers] } : created;
  }

  #activate(journal: Journal, arrival: Arrival): RunActor {
    const { id, created } = journal.state;
    const place = created.parent && this.#active.get(created.parent.id)?.context.jobFor(id, 0);
    const actor = new RunActor(journal, this.programOf(created, id), this, place ? { ...arrival, place } : arrival);
    this.#active.set(id, actor);
    this.keepAlive.hold();
    this.send({ type: "run.claimed", id });
    return actor;
  }

  #start(run: RunActor): void {
    const mayStay = !this.#isLeaving || this.#servesWrite(run.journal.state);
    run.send(mayStay ? { type: "claimed" } : { type: "hand_over", when: "now" });
  }

  /** Gives up the runs that would start next here. One that is being read here stays, which spares its text the way back. */
  #share({ agents, slots }: WorkRequest): void {
    let left = slots;
    for (const id of this.scheduler.queuedIds()) {
      const run = this.#active.get(id);
      if (!run || this.bus.hasSubscribers(id)) continue;
      const { created, standing } = run.journal.state;
      if (standing.stage.name !== "READY" || created.parent || !agents.includes(versionedName(created))) continue;
      if (left-- <= 0) return;
      run.send({ type: "hand_over", when: "now" });
    }
  }

  #postpone(id: string, delayMs: number): void {
    if (this.postponed.has(id)) return;
    this.postponed.add(id);
    setTimeout(() => this.send({ type: "run.due", id }), delayMs).unref();
  }
}

/** Waits until there is no work left, or the time is up. */
async function finishWithin(ms: number, workLeft: () => readonly Promise<unknown>[]): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const timeUp = new Promise<true>((resolve) => {
    timer = setTimeout(resolve, ms, true);
  });
  for (let work = workLeft(); work.length > 0; work = workLeft())
    if ((await Promise.race([Promise.allSettled(work), timeUp])) === true) break;
  clearTimeout(timer);
}
