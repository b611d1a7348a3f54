import { createHash, randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { answer } from "../actors/answers.ts";
import { cancel } from "../actors/cancel.ts";
import type { Created, Encoded } from "../actors/entries.ts";
import type { EventQueue } from "../actors/event-queue.ts";
import { type Journal, Superseded } from "../actors/journal.ts";
import { Readers } from "../actors/readers.ts";
import { type Run, toRun } from "../actors/run.ts";
import type { RunState } from "../actors/run-state.ts";
import type { Supervisor } from "../actors/supervisor.ts";
import { type ErrorInfo, messageOf, TroupeError } from "../machines/error.ts";
import { codec, encodedBytes } from "./codec.ts";
import { onAbort } from "./on-abort.ts";
import type { RunOptions } from "./run-options.ts";
import type { Settings } from "./settings.ts";
import type { Answers } from "./tools/answers.ts";

export interface RunRequest extends RunOptions {
  readonly agent: string;
  readonly input: unknown;
  /** What the caller will read: every event from the first, or perhaps some later on. */
  readonly reading?: "stream" | "maybe";
}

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

  start(request: RunRequest): Started {
    this.#supervisor.programFor(request.agent);
    const id = request.id ?? newRunId();
    const [created, refusal] = this.#toCreated(request);
    // The reader comes first, so that it misses nothing.
    const reader = request.reading === "stream" ? this.#readers.events(id) : undefined;

    let stored: () => Promise<void>;
    let settled: Promise<RunState>;
    if (request.id === undefined) {
      const journal = this.#begin(id, created, refusal, request);
      const isRejected = journal.state.standing.stage.final;
      // A journal that has been superseded had been stored by then.
      stored = () => journal.commit().catch((error) => (journal.exists ? undefined : Promise.reject(error)));
      settled = isRejected ? stored().then(() => journal.state) : this.#readers.settled(id);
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
    const run = settled.then((state) => toRun(state, codec));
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
    return toRun(await this.#stateOf(id), codec);
  }

  async cancel(id: string): Promise<Run> {
    return toRun(await cancel(this.#supervisor, id, CANCELLED), codec);
  }

  events(id: string, after: number | undefined): EventQueue {
    const { queue, follower } = this.#readers.events(id, after);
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

  #stateOf(id: string): Promise<RunState> {
    return this.#supervisor.visit(id, async (journal) => {
      await journal.sync();
      return journal.state;
    });
  }

  #begin(id: string, created: Created, refusal: ErrorInfo | undefined, request: RunRequest): Journal {
    const arrival = { isNew: true, mayExist: request.id !== undefined, watched: request.reading !== undefined };
    return this.#supervisor.begin(
      id,
      created,
      refusal ?? (request.signal?.aborted ? CANCELLED : this.#queueRefusal()),
      arrival,
    );
  }

  /** Gives the new journal, or nothing if the run was there already. */
  async #beginOrJoin(
    id: string,
    created: Created,
    refusal: ErrorInfo | undefined,
    request: RunRequest,
  ): Promise<Journal | undefined> {
    const supervisor = this.#supervisor;
    // A full queue is no reason to turn away a caller whose run exists.
    const isStored = supervisor.scheduler.isFull && (await supervisor.store.read(id, 0)).head !== 0;
    if (!isStored && !supervisor.actorOf(id)) {
      const journal = this.#begin(id, created, refusal, request);
      await journal
        .commit()
        .catch((error) => (journal.exists || error instanceof Superseded ? undefined : Promise.reject(error)));
      if (journal.exists) return journal;
    }
    checkSameRequest(await this.#stateOf(id), created);
    await supervisor.take(id);
    return undefined;
  }

  #queueRefusal(): ErrorInfo | undefined {
    if (!this.#supervisor.scheduler.isFull) return undefined;
    const message = `The queue is full: ${this.#settings.maxQueued} runs are waiting. Try again later, or raise maxQueued.`;
    return { code: "QUEUE_FULL", message };
  }

  #toCreated(request: RunRequest): [Created, ErrorInfo | undefined] {
    const { agent, userId, scopes, priority, deadline, source = "library" } = request;
    if (request.input === undefined) throw new TroupeError("INVALID_OPTION", `A run of "${agent}" needs an input.`);
    const input = codec.encode(request.input, "The input");
    const metadata = request.metadata && codec.encode(request.metadata, "The metadata");
    const at = Date.now();
    const created: Created = {
      type: "run.created",
      at,
      agent,
      input,
      source,
      userId,
      scopes,
      priority,
      deadline: deadline?.getTime(),
      metadata,
    };

    const bytes = encodedBytes(input) + encodedBytes(metadata);
    const { maxInputBytes } = this.#settings;
    if (bytes <= maxInputBytes) return [created, undefined];
    const digest = createHash("sha256").update(JSON.stringify(input)).digest("hex");
    return [
      {
        ...created,
        input: codec.encode(`[${bytes} bytes, not stored, sha256 ${digest}]`, "The input"),
        metadata: undefined,
      },
      { code: "INPUT_TOO_LARGE", message: `The input has ${bytes} bytes, over the maxInputBytes of ${maxInputBytes}.` },
    ];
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

/** Ids begin with the time, so that a store's index grows at one end. */
export function newRunId(): string {
  const random = randomUUID();
  return `run_${Date.now().toString(36)}${random.slice(0, 8)}${random.slice(-12)}`;
}

function checkSameRequest({ id, created: stored }: RunState, asked: Created): void {
  const same =
    stored.agent === asked.agent &&
    stored.userId === asked.userId &&
    isDeepStrictEqual(codec.decode(stored.input), codec.decode(asked.input));
  if (same) return;
  throw new TroupeError(
    "ID_CONFLICT",
    `Run "${id}" exists with another agent, user or input. Use a new id for a new request.`,
  );
}
