import {
  answer,
  Backlog,
  type Branch,
  type ChildRef,
  type Created,
  cancel,
  createdOf,
  type Encoded,
  type Entry,
  type EventQueue,
  type EventSink,
  firstRootOf,
  hasJournal,
  inheritedEntries,
  type Journal,
  overrideBudget,
  positionOf,
  Readers,
  type Run,
  type RunRef,
  type RunState,
  type Started,
  type Steering,
  Superseded,
  type Supervisor,
  signal,
  steer,
  takesTurns,
  tighterBudget,
  toRun,
  wakeParent,
} from "../../../actors/index.ts";
import { type ErrorInfo, ignore, TroupeError, unless } from "../../../machines/error.ts";
import { presenter } from "../../agents/presenter.ts";
import { codec, encodedBytes } from "../../base/codec.ts";
import type { Settings } from "../../base/settings.ts";
import { isGraphRun } from "../../pipeline/state.ts";
import { applyCallerOptions } from "./caller-options.ts";
import { checkSameRequest, mayRaiseBudget, newRunId, toCreated, traced } from "./creation.ts";
import type { ForkRequest, RunExecutor, RunRequest } from "./executor.ts";
import { type LimitsOf, limitsFor } from "./limits.ts";

/** What it takes to launch a run, once its first entry is made. */
type Launch = Pick<RunRequest, "id" | "reading" | "isDetached" | "signal" | "onPending"> & {
  readonly inherited?: readonly Entry[];
};

const CANCELLED: ErrorInfo = { code: "CANCELLED", message: "The run was cancelled." };
const PARENT_STOPPED: ErrorInfo = { code: "CANCELLED", message: "Its parent no longer needs it." };

/** The executor for the runs in this runtime's own store. */
export class LocalExecutor implements RunExecutor {
  readonly #supervisor: Supervisor;
  readonly #readers: Readers;
  readonly #settings: Settings;
  readonly #limitsOf: LimitsOf | undefined;
  readonly #backlog: Backlog | undefined;

  constructor(supervisor: Supervisor, settings: Settings, limitsOf?: LimitsOf) {
    this.#limitsOf = limitsOf;
    this.#supervisor = supervisor;
    this.#readers = new Readers(supervisor);
    this.#settings = settings;
    const { store } = supervisor;
    const countQueued =
      store.sharedQueue?.count.bind(store.sharedQueue) ?? (settings.workers === 0 && store.countQueued?.bind(store));
    this.#backlog = countQueued ? new Backlog(countQueued, settings.maxQueued) : undefined;
  }

  start(request: RunRequest): Started {
    const program = this.#supervisor.programs.forNewRun(request.agent, request.version);
    const [created, refusal] = toCreated(program, request, this.#settings);
    return this.#launch(created, refusal, request);
  }

  async fork(
    { id }: RunRef,
    { at, repeatEffects = false, steer: text, parent, maxScopes, ...options }: ForkRequest,
  ): Promise<Started> {
    const origin = await this.#supervisor.storedState(id);
    const { entries } = await this.#supervisor.rejections.read(id, 0);
    // A child that was cancelled before it was made has only taken its id, and has no input.
    const wasNeverMade = origin.created.parent && origin.isOver && !entries.some(({ type }) => type === "run.admitted");
    if (origin.standing.stage.name === "REJECTED" || wasNeverMade) {
      throw new TroupeError("RUN_ENDED", `Run "${id}" was never admitted, so it has no work to fork. Start a new run.`);
    }
    const inherited = inheritedEntries(id, entries, at === undefined ? entries.length : positionOf(at), repeatEffects);
    if (text !== undefined) {
      this.#checkHasModel(origin);
      inherited.push(this.#steering(text));
    }
    const old = createdOf(id, entries[0]);
    // A fork keeps its origin's version. A child's is left to a worker that has that, under the present budget.
    const supervisor = this.#supervisor;
    const program =
      parent && !supervisor.programs.has(old)
        ? supervisor.programs.forNewRun(old.agent)
        : supervisor.programs.of(old, id);
    const created: Created = {
      ...old,
      at: Date.now(),
      source: parent ? "parent" : (options.source ?? "library"),
      parent,
      scopes: maxScopes ? old.scopes?.filter((scope) => maxScopes.includes(scope)) : old.scopes,
      traceparent: options.traceparent,
      deadline: undefined,
      // A runtime that has `limits` is asked again.
      limits: parent ? undefined : old.limits,
      startAt: undefined,
      whenBusy: undefined,
      timeoutMs: options.timeoutMs ?? old.timeoutMs,
      model: options.model ?? old.model,
      // A child's old budget was what the old parent had left.
      budget: parent
        ? tighterBudget(program.budget, options.budget)
        : (mayRaiseBudget(options) ? overrideBudget : tighterBudget)(old.budget, options.budget),
      forkOf: at === undefined ? { id } : { id, at },
      firstRoot: parent ? undefined : firstRootOf(id, old),
    };
    return this.startWith(created, inherited, options);
  }

  /** Starts a run that begins with the given entries. */
  startWith(created: Created, inherited: readonly Entry[], options: Launch): Started {
    return this.#launch(created, undefined, { ...options, inherited });
  }

  steer({ id }: RunRef, text: string, key?: string): Promise<void> {
    return steer(this.#supervisor, id, this.#steering(text, key), (state) => this.#checkHasModel(state));
  }

  async signal({ id }: RunRef, name: string, data: unknown, key?: string): Promise<void> {
    const { maxInputBytes } = this.#settings;
    const answer = codec.encode({ data }, `The signal "${name}"`);
    if (encodedBytes(answer) > maxInputBytes)
      throw new TroupeError("INVALID_OPTION", `The signal "${name}" is over the maxInputBytes of ${maxInputBytes}.`);
    return signal(this.#supervisor, id, { type: "signal.received", name, answer, key });
  }

  #launch(asked: Created, refusal: ErrorInfo | undefined, request: Launch): Started {
    const notifies = (this.#supervisor.notify && !asked.parent && asked.follows === undefined) || undefined;
    const created = traced(notifies === asked.notifies ? asked : { ...asked, notifies }, this.#supervisor.bus);
    const { onPending } = request;
    const id = request.id ?? newRunId();
    // The reader comes first, so that it misses nothing.
    const reader =
      request.reading === "stream" ? this.#readers.events(id, { throughPauses: onPending !== undefined }) : undefined;

    this.#backlogFor(created)?.recount(created.tenantId);
    const counting = isQueued(created) ? this.#backlog?.counting : undefined;
    let stored: () => Promise<void>;
    let settled: Promise<Run>;
    if (request.id === undefined && !counting) {
      const journal = this.#begin(id, created, refusal, request);
      // A journal that has been superseded had been stored by then.
      stored = () => journal.commit().catch((error) => (journal.exists ? undefined : Promise.reject(error)));
      const isDone = (): boolean => request.isDetached || journal.state.standing.stage.final;
      settled =
        this.#supervisor.actorOf(id) && !request.isDetached
          ? this.wait({ id })
          : stored().then(() => (isDone() ? shown(journal.state) : this.wait({ id })));
    } else {
      const join = (): Promise<Journal | undefined> => this.#beginOrJoin(id, created, refusal, request);
      const joined = counting ? counting.then(join) : join();
      stored = () => joined.then(() => {});
      // The id may be another user's, whose events this caller must not see.
      reader?.queue.withholdUntil(joined);
      settled = joined.then((begun) => {
        // Only the latest rejections can be read back, and a flood may have pushed this one out.
        if (begun?.state.error?.code === "QUEUE_FULL") return shown(begun.state);
        if (request.isDetached) return begun ? shown(begun.state) : this.get({ id });
        if (!begun) reader?.follower.catchUp();
        return this.wait({ id });
      });
    }
    const { sessions } = this.#supervisor;
    // A caller who is told that a turn is stored may send the next from anywhere, so it must have its place by then.
    const accepted = takesTurns(created) ? () => stored().then(async () => void (await sessions.entered(id))) : stored;
    const started = { id, stored: accepted, settled, events: reader?.queue };
    if (onPending || request.signal || reader)
      return applyCallerOptions(this, started, request, reader?.follower, this.#supervisor.log);
    settled.catch(ignore);
    return started;
  }

  async answer({ id, parent }: RunRef, answers: Readonly<Record<string, unknown>>, by?: string): Promise<void> {
    // A parent passes on answers that it has accepted and stored already.
    const encode = (key: string, given: unknown): Encoded =>
      parent ? codec.encode(given, key) : this.#encodeAnswer(key, given);
    const encoded = new Map(Object.entries(answers).map(([key, given]) => [key, encode(key, given)]));
    await answer(this.#supervisor, id, encoded, parent ? { parentId: parent.id } : { by });
  }

  wait({ id }: RunRef, until?: "ended"): Promise<Run> {
    // `get` stores a run that began in this very tick.
    return until
      ? this.get({ id })
          .then(() => this.#readers.ended(id))
          .then(shown)
      : this.#readers.settled(id, shown);
  }

  async get({ id }: RunRef): Promise<Run> {
    return shown(await this.#supervisor.storedState(id));
  }

  async cancel(run: RunRef, gently = false): Promise<Run> {
    if (run.parent) return this.#cancelChild(run, gently);
    const state = await cancel(this.#supervisor, run.id, CANCELLED);
    const { parent } = state.created;
    // A parent in another service learns of it when it next asks.
    if (parent && parent.remoteId === undefined)
      await wakeParent(this.#supervisor, parent).catch(unless("UNKNOWN_RUN", "RUN_PRUNED"));
    return shown(state);
  }

  async #cancelChild({ id, agent, parent }: ChildRef, gently: boolean): Promise<Run> {
    for (;;) {
      const state = await cancel(this.#supervisor, id, PARENT_STOPPED, gently).catch(unless("UNKNOWN_RUN"));
      if (state?.standing.stage.final) return shown(state);
      if (state) await this.wait({ id });
      else {
        // Its parent may be about to make it. With the id taken, it cannot.
        const created: Created = {
          type: "run.created",
          at: Date.now(),
          agent,
          input: codec.encode(null, ""),
          source: "parent",
          parent,
        };
        await this.#beginOrJoin(id, created, PARENT_STOPPED, { id }).catch(unless("ID_CONFLICT"));
      }
    }
  }

  events({ id }: RunRef, after: number | undefined, queue: EventQueue): void {
    const { follower } = this.#readers.events(id, { after }, queue);
    // A run that began in this very tick is not in the store yet.
    const journal = this.#supervisor.actorOf(id)?.journal;
    if (!journal || journal.exists) follower.catchUp();
    else journal.commit().catch(() => follower.catchUp());
  }

  branch({ id }: RunRef, sink: EventSink): Branch {
    return this.#readers.branch({ id }, false, sink);
  }

  close(): void {
    this.#readers.close();
  }

  #begin(id: string, created: Created, refusal: ErrorInfo | undefined, request: Launch): Journal {
    const reason = refusal ?? (request.signal?.aborted ? CANCELLED : this.#queueRefusal(created));
    const arrival = { isNew: isNewWork(created), mayExist: request.id !== undefined };
    const limitsOf = reason ? undefined : this.#limitsOfNew(created);
    const limited = limitsOf ? { ...created, limits: limitsFor(id, created, limitsOf) } : created;
    const backlog = reason ? undefined : this.#backlogFor(created);
    const journal = this.#supervisor.begin(id, limited, reason, arrival, request.inherited);
    backlog?.admit(created.tenantId, journal.commit());
    return journal;
  }

  /** A child or a follow-up has no limits: the run that waits for it may hold the last place. */
  #limitsOfNew({ parent, follows }: Created): LimitsOf | undefined {
    return parent || follows !== undefined ? undefined : this.#limitsOf;
  }

  /** Gives the new journal, or nothing if the run was there already. */
  async #beginOrJoin(
    id: string,
    created: Created,
    refusal: ErrorInfo | undefined,
    request: Launch,
  ): Promise<Journal | undefined> {
    const supervisor = this.#supervisor;
    // A full queue is no reason to turn away a caller whose run exists.
    // Nor is `limits` asked again, except for a turn, which a read first could put out of order.
    const looksFirst = this.#queueRefusal(created) || (this.#limitsOfNew(created) && !takesTurns(created));
    const isStored = request.id !== undefined && looksFirst && (await hasJournal(supervisor.store, id));
    if (!isStored && !supervisor.actorOf(id)) {
      const journal = this.#begin(id, created, refusal, request);
      await journal
        .commit()
        .catch((error) => (journal.exists || error instanceof Superseded ? undefined : Promise.reject(error)));
      if (journal.exists) return journal;
    }
    checkSameRequest(await this.#supervisor.storedState(id), created);
    await supervisor.claims.take(id, false);
    return undefined;
  }

  /** Nothing for a run that will not wait in the store. */
  #backlogFor(created: Created): Backlog | undefined {
    return this.#backlog && isQueued(created) && !this.#supervisor.keeps(created) ? this.#backlog : undefined;
  }

  #queueRefusal(created: Created): ErrorInfo | undefined {
    const { tenantId } = created;
    if (!isQueued(created)) return undefined;
    if (!this.#supervisor.isFullFor(tenantId) && !this.#backlogFor(created)?.isFullFor(tenantId)) return undefined;
    const { maxQueued } = this.#settings;
    const cause =
      tenantId === undefined
        ? `The queue is full: ${maxQueued} runs are waiting`
        : `Tenant "${tenantId}" has its share of the ${maxQueued} runs that may wait`;
    return { code: "QUEUE_FULL", message: `${cause}. Try again later, or raise maxQueued.` };
  }

  /** A graph that has yet to start is known for one only where its code is. */
  #checkHasModel(state: RunState): void {
    const { id, created } = state;
    const isGraph =
      isGraphRun(state) || (this.#supervisor.programs.has(created) && this.#supervisor.programs.of(created).isGraph);
    if (!isGraph && !created.isWorkflow) return;
    const instead = `Steer one of its \`children\`${isGraph ? "" : ", or send it a signal"}.`;
    const message = `Run "${id}" is of a ${isGraph ? "graph" : "workflow"}, which has no model to read a message. ${instead}`;
    throw new TroupeError("INVALID_OPTION", message);
  }

  #steering(text: string, key?: string): Steering {
    const { maxInputBytes } = this.#settings;
    if (Buffer.byteLength(text) <= maxInputBytes) return { type: "run.steered", text, key };
    throw new TroupeError("INVALID_OPTION", `The steering message is over the maxInputBytes of ${maxInputBytes}.`);
  }

  /** An optional field that is `undefined` is left out, so that it does not make the same answer a different one. */
  #encodeAnswer(id: string, given: unknown): Encoded {
    const what = `The answer to "${id}"`;
    if (typeof given !== "object" || given === null)
      throw new TroupeError("INVALID_ANSWER", `${what} must be an object, as in { [pendingId]: { approve: true } }.`);
    const fields = Object.entries(given).filter(([key, value]) => value !== undefined || key === "result");
    const encoded = codec.encode(Object.fromEntries(fields), what);
    if (encodedBytes(encoded) <= this.#settings.maxInputBytes) return encoded;
    throw new TroupeError("INVALID_ANSWER", `${what} is over the maxInputBytes of ${this.#settings.maxInputBytes}.`);
  }
}

function shown(state: RunState): Run {
  return toRun(state, presenter);
}

/** What a run that was admitted here starts is not turned away. Any caller could claim to have a parent elsewhere. */
function isNewWork({ parent, follows, spawnedBy }: Created): boolean {
  return parent ? parent.remoteId !== undefined : (follows ?? spawnedBy) === undefined;
}

/** Whether it counts towards `maxQueued`. */
function isQueued(created: Created): boolean {
  return isNewWork(created) && created.startAt === undefined;
}
