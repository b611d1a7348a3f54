import { answer, type EncodedAnswers } from "../actors/answers.ts";
import { cancel, wakeParent } from "../actors/cancel.ts";
import type { Created, Encoded, Entry, Lineage } from "../actors/entries.ts";
import type { EventQueue } from "../actors/event-queue.ts";
import { positionOf } from "../actors/events.ts";
import type { ChildRef } from "../actors/executor.ts";
import { inheritedEntries } from "../actors/fork.ts";
import { createdOf, type Journal, Superseded } from "../actors/journal.ts";
import { Readers } from "../actors/readers.ts";
import { type Run, toRun } from "../actors/run.ts";
import type { RunState } from "../actors/run-state.ts";
import { steer } from "../actors/steer.ts";
import type { Supervisor } from "../actors/supervisor.ts";
import { overrideBudget, tighterBudget } from "../actors/usage.ts";
import { type ErrorInfo, messageOf, TroupeError, unless } from "../machines/error.ts";
import { codec, encodedBytes } from "./codec.ts";
import { type ChildOptions, checkSameRequest, newRunId, toCreated } from "./creation.ts";
import { onAbort } from "./on-abort.ts";
import { answerPauses } from "./on-pending.ts";
import type { ForkOptions, RunOptions } from "./run-options.ts";
import type { Settings } from "./settings.ts";
import type { Answers } from "./tools/answers.ts";

export interface RunRequest extends RunOptions, ChildOptions {
  readonly agent: string;
  readonly input: unknown;
  /** What the caller will read: every event from the first, or perhaps some later on. */
  readonly reading?: "stream" | "maybe";
}

/** What it takes to launch a run, once its first entry is made. */
type Launch = Pick<RunRequest, "id" | "reading" | "signal" | "onPending"> & { readonly inherited?: readonly Entry[] };

export interface Started {
  readonly id: string;
  /** Resolves once the run is in the store, or has been joined there. */
  stored(): Promise<void>;
  /** The run once it first ends or pauses. */
  readonly settled: Promise<Run>;
  /** Present when the request was for a stream. */
  readonly events?: EventQueue;
}

const CANCELLED: ErrorInfo = { code: "CANCELLED", message: "The run was cancelled." };
const PARENT_STOPPED: ErrorInfo = { code: "CANCELLED", message: "Its parent no longer needs it." };

/** The one way in. Every call that starts, steers or reads a run goes through here. */
export class Executor {
  readonly #supervisor: Supervisor;
  readonly #readers: Readers;
  readonly #settings: Settings;

  constructor(supervisor: Supervisor, settings: Settings) {
    this.#supervisor = supervisor;
    this.#readers = new Readers(supervisor);
    this.#settings = settings;
  }

  check(agent: string): void {
    this.#supervisor.programFor(agent);
  }

  start(request: RunRequest): Started {
    const [created, refusal] = toCreated(
      this.#supervisor.programFor(request.agent),
      request.input,
      request,
      this.#settings,
    );
    return this.#launch(created, refusal, request);
  }

  async fork(
    id: string,
    { at, repeatEffects = false, steer: text, ...options }: ForkOptions,
    parent?: Lineage,
  ): Promise<Started> {
    const origin = await this.stateOf(id);
    const { entries } = await this.#supervisor.rejections.read(id, 0);
    if (origin.standing.stage.name === "REJECTED") {
      throw new TroupeError("RUN_ENDED", `Run "${id}" was rejected, so it has no work to fork. Start a new run.`);
    }
    const inherited = inheritedEntries(id, entries, at === undefined ? entries.length : positionOf(at), repeatEffects);
    if (text !== undefined) inherited.push(this.#steering(text));
    const old = createdOf(id, entries[0]);
    const created: Created = {
      ...old,
      at: Date.now(),
      source: parent ? "parent" : (options.source ?? "library"),
      parent,
      deadline: undefined,
      timeoutMs: options.timeoutMs ?? old.timeoutMs,
      model: options.model ?? old.model,
      // A child's old budget was what the old parent had left.
      budget: parent
        ? tighterBudget(this.#supervisor.programFor(old.agent).budget, options.budget)
        : overrideBudget(old.budget, options.budget),
      forkOf: at === undefined ? { id } : { id, at },
    };
    return this.#launch(created, undefined, { ...options, inherited });
  }

  /** Starts a run that begins with the given entries. */
  startWith(created: Created, inherited: readonly Entry[], options: Launch): Started {
    return this.#launch(created, undefined, { ...options, inherited });
  }

  steer(id: string, text: string): Promise<void> {
    return steer(this.#supervisor, id, this.#steering(text));
  }

  #launch(created: Created, refusal: ErrorInfo | undefined, request: Launch): Started {
    const { onPending } = request;
    const id = request.id ?? newRunId();
    // The reader comes first, so that it misses nothing.
    const reader =
      request.reading === "stream" ? this.#readers.events(id, { throughPauses: onPending !== undefined }) : undefined;

    let stored: () => Promise<void>;
    let settled: Promise<RunState>;
    if (request.id === undefined) {
      const journal = this.#begin(id, created, refusal, request);
      // A journal that has been superseded had been stored by then.
      stored = () => journal.commit().catch((error) => (journal.exists ? undefined : Promise.reject(error)));
      if (this.#supervisor.actorOf(id)) settled = this.#readers.settled(id);
      else
        settled = stored().then(() => (journal.state.standing.stage.final ? journal.state : this.#readers.settled(id)));
    } else {
      const joined = this.#beginOrJoin(id, created, refusal, request);
      stored = () => joined.then(() => {});
      // The id may be another user's, whose events this caller must not see.
      reader?.queue.withholdUntil(joined);
      settled = joined.then((begun) => {
        // Only the latest rejections can be read back, and a flood may have pushed this one out.
        if (begun?.state.error?.code === "QUEUE_FULL") return begun.state;
        if (!begun) reader?.follower.catchUp();
        return this.#readers.settled(id);
      });
    }
    let run = settled.then((state) => toRun(state, codec));
    if (onPending) {
      run = run.then((first) => answerPauses(first, onPending, (answers) => this.resume(id, answers)));
      run.then(() => reader?.follower.stopAtPauses()).catch(() => {});
    }
    // A caller who never asks for the result has no use for its failure either.
    run.catch((error) => reader?.follower.fail(error));
    const started = { id, stored, settled: run, events: reader?.queue };
    if (request.signal) this.#cancelOn(request.signal, started);
    return started;
  }

  async resume(id: string, answers: Answers): Promise<Run> {
    const encoded = new Map(Object.entries(answers).map(([key, given]) => [key, this.#encodeAnswer(key, given)]));
    await answer(this.#supervisor, id, encoded);
    return this.wait(id);
  }

  async wait(id: string): Promise<Run> {
    return toRun(await this.#readers.settled(id), codec);
  }

  async get(id: string): Promise<Run> {
    return toRun(await this.stateOf(id), codec);
  }

  async cancel(id: string): Promise<Run> {
    const state = await cancel(this.#supervisor, id, CANCELLED);
    const { parent } = state.created;
    // The parent may be in another service's store, and then learns of it when it next asks.
    if (parent) await wakeParent(this.#supervisor, parent).catch(unless("UNKNOWN_RUN"));
    return toRun(state, codec);
  }

  answerChild(id: string, answers: EncodedAnswers): Promise<void> {
    return answer(this.#supervisor, id, answers, true);
  }

  async cancelChild({ id, agent, parent }: ChildRef, gently: boolean): Promise<Run> {
    for (;;) {
      const state = await cancel(this.#supervisor, id, PARENT_STOPPED, gently).catch(unless("UNKNOWN_RUN"));
      if (state?.standing.stage.final) return toRun(state, codec);
      if (state) await this.#readers.settled(id);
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

  events(id: string, after: number | undefined): EventQueue {
    const { queue, follower } = this.#readers.events(id, { after });
    // A run that began in this very tick is not in the store yet.
    const journal = this.#supervisor.actorOf(id)?.journal;
    if (!journal || journal.exists) follower.catchUp();
    else journal.commit().catch(() => follower.catchUp());
    return queue;
  }

  close(): void {
    this.#readers.close();
  }

  #cancelOn(signal: AbortSignal, { id, stored, settled }: Started): void {
    const cancelRun = (): void => {
      // Until it is stored, the id may yet turn out to be someone else's. The caller hears of that from `settled`.
      stored()
        .then(() => this.cancel(id))
        .catch((error) => this.#supervisor.log.debug({ runId: id, error: messageOf(error) }, "cannot cancel"));
    };
    if (signal.aborted) return cancelRun();
    const forget = onAbort(signal, cancelRun);
    settled.then(forget, forget);
  }

  stateOf(id: string): Promise<RunState> {
    return this.#supervisor.visit(id, async (journal) => {
      await journal.sync();
      return journal.state;
    });
  }

  #begin(id: string, created: Created, refusal: ErrorInfo | undefined, request: Launch): Journal {
    const arrival = {
      isNew: !created.parent,
      mayExist: request.id !== undefined,
    };
    return this.#supervisor.begin(
      id,
      created,
      refusal ?? (request.signal?.aborted ? CANCELLED : this.#queueRefusal(created)),
      arrival,
      request.inherited,
    );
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
    const isStored = !created.parent && supervisor.isFull && (await supervisor.store.read(id, 0)).head !== 0;
    if (!isStored && !supervisor.actorOf(id)) {
      const journal = this.#begin(id, created, refusal, request);
      await journal
        .commit()
        .catch((error) => (journal.exists || error instanceof Superseded ? undefined : Promise.reject(error)));
      if (journal.exists) return journal;
    }
    checkSameRequest(await this.stateOf(id), created);
    await supervisor.take(id, false);
    return undefined;
  }

  #queueRefusal({ parent }: Created): ErrorInfo | undefined {
    if (parent || !this.#supervisor.isFull) return undefined;
    const message = `The queue is full: ${this.#settings.maxQueued} runs are waiting. Try again later, or raise maxQueued.`;
    return { code: "QUEUE_FULL", message };
  }

  #steering(text: string): Entry {
    const { maxInputBytes } = this.#settings;
    if (Buffer.byteLength(text) <= maxInputBytes) return { type: "run.steered", text };
    throw new TroupeError("INVALID_OPTION", `The steering message is over the maxInputBytes of ${maxInputBytes}.`);
  }

  /** An optional field that is `undefined` is left out, so that it does not make the same answer a different one. */
  #encodeAnswer(id: string, given: unknown): Encoded {
    const what = `The answer to "${id}"`;
    if (typeof given !== "object" || given === null)
      throw new TroupeError("INVALID_ANSWER", `${what} must be an object.`);
    const fields = Object.entries(given).filter(([key, value]) => value !== undefined || key === "result");
    const encoded = codec.encode(Object.fromEntries(fields), what);
    if (encodedBytes(encoded) <= this.#settings.maxInputBytes) return encoded;
    throw new TroupeError("INVALID_ANSWER", `${what} is over the maxInputBytes of ${this.#settings.maxInputBytes}.`);
  }
}
