import type { RunStatus } from "../../machines/run.ts";
import type { Changes, Encoded, ModelCall } from "../journal/entries.ts";
import type { SharedLog } from "../journal/shared-log.ts";

/** A run's place in a session's queue. A run that pauses gives it up, and queues again with the next `round`. */
export interface Place {
  readonly run: string;
  readonly round: number;
}

/** A placeholder and its value. Actors never look inside. */
export type VaultEntry = readonly [name: string, value: string];

/** What a run has added to its session by the time that it ends or pauses. Actors never look inside the messages. */
export interface Contribution {
  readonly agent: string;
  readonly status: RunStatus;
  readonly at: number;
  /** How many of the messages that it gave when it last paused still stand. These follow them. */
  readonly keep: number;
  readonly messages: readonly unknown[];
  /** What its model was shown beside them. */
  readonly shown?: unknown;
  readonly state?: Changes;
  readonly metadata?: Changes;
  /** The calls whose changes those are. */
  readonly calls?: readonly string[];
  readonly vault?: readonly VaultEntry[];
}

export type SessionEntry =
  | ({ readonly type: "turn.queued" } & Place)
  | ({ readonly type: "turn.left"; readonly gave?: Contribution } & Place)
  /** In place of a turn that has been deleted, so that later ones keep their numbers. */
  | ({ readonly type: "turn.erased" } & Pick<Contribution, "state" | "metadata" | "vault">)
  /** The run's turn is being answered again, so later turns are not to see it. What it changed stays. */
  | { readonly type: "turn.dropped"; readonly run: string }
  /** Stands for all turns before the one numbered `before`. They stay in the log. */
  | { readonly type: "session.summarised"; readonly before: number; readonly summary: unknown }
  /** A model call that was made for the session between its turns. */
  | { readonly type: "session.spent"; readonly call: ModelCall; readonly agent?: string }
  /** So many of those calls are now in some run's usage. */
  | { readonly type: "session.charged"; readonly upTo: number };

export interface Turn {
  /** Rises through the session. A paused turn that goes on gets a new one, and so moves to the end. */
  readonly number: number;
  readonly run: string;
  readonly agent: string;
  readonly status: RunStatus;
  readonly at: number;
  readonly messages: readonly unknown[];
  readonly shown?: unknown;
  /** The calls whose changes to state and metadata the session has. */
  readonly calls: readonly string[];
}

/** Stands for the round of a run whose last turn is written. */
const ENDED = Number.POSITIVE_INFINITY;

export type SessionLog = SharedLog<SessionEntry, SessionState>;

/** The fold of a session's log. */
export class SessionState {
  /** The first holds the session. */
  readonly queue: Place[] = [];
  /** By number. There is a gap where a paused turn was before it went on. */
  readonly turns: (Turn | undefined)[] = [];
  readonly paused = new Map<string, Turn>();
  readonly state = new Map<string, Encoded>();
  readonly metadata = new Map<string, Encoded>();
  readonly vault = new Map<string, string>();
  /** The latest round that each run has had, or ENDED. */
  readonly #rounds = new Map<string, number>();
  /** Such a run may have yet to write its turn. */
  readonly #dropped = new Set<string>();
  summary: { readonly before: number; readonly summary: unknown } | undefined;
  readonly spent: ModelCall[] = [];
  charged = 0;

  apply(entry: SessionEntry): void {
    if (entry.type === "turn.queued") {
      if (!this.hasGiven(entry)) this.#rounds.set(entry.run, entry.round);
      this.queue.push({ run: entry.run, round: entry.round });
      return;
    }
    if (entry.type === "turn.erased") {
      this.turns.push(undefined);
      applyChanges(this.state, entry.state);
      applyChanges(this.metadata, entry.metadata);
      this.#learn(entry.vault);
      return;
    }
    if (entry.type === "turn.dropped") {
      this.#dropped.add(entry.run);
      const turn = this.turns.findLast((one) => one?.run === entry.run);
      if (turn) this.turns[turn.number] = undefined;
      return;
    }
    if (entry.type === "session.summarised") {
      if (entry.before > (this.summary?.before ?? 0)) this.summary = entry;
      return;
    }
    if (entry.type === "session.spent") {
      this.spent.push(entry.call);
      return;
    }
    if (entry.type === "session.charged") {
      this.charged = Math.max(this.charged, entry.upTo);
      return;
    }
    const index = this.indexOf(entry);
    if (index >= 0) this.queue.splice(index, 1);
    // An answered run may be cancelled, and its turn written, before it has taken its next place.
    if (entry.gave && this.#rounds.get(entry.run) !== ENDED) this.#addTurn(entry.run, entry.gave);
    this.#learn(entry.gave?.vault);
  }

  /** Whether the place has ever been taken. A process that is late to ask for it must not bring the turn in twice. */
  hasGiven({ run, round }: Place): boolean {
    return (this.#rounds.get(run) ?? -1) >= round;
  }

  indexOf({ run, round }: Place): number {
    return this.queue.findIndex((place) => place.run === run && place.round === round);
  }

  #learn(entries: readonly VaultEntry[] = []): void {
    for (const [name, value] of entries) if (!this.vault.has(name)) this.vault.set(name, value);
  }

  #addTurn(run: string, { agent, status, at, keep, messages, shown, state, metadata, calls = [] }: Contribution): void {
    const earlier = this.paused.get(run);
    const whole = earlier ? [...earlier.messages.slice(0, keep), ...messages] : messages;
    const turn = {
      number: this.turns.length,
      run,
      agent,
      status,
      at,
      messages: whole,
      shown,
      calls: [...(earlier?.calls ?? []), ...calls],
    };
    if (earlier) this.turns[earlier.number] = undefined;
    this.turns.push(this.#dropped.has(run) ? undefined : turn);
    if (status === "PAUSED") this.paused.set(run, turn);
    else {
      this.paused.delete(run);
      this.#rounds.set(run, ENDED);
    }
    applyChanges(this.state, state);
    applyChanges(this.metadata, metadata);
  }
}

export function applyChanges(values: Map<string, Encoded>, changes: Changes = []): void {
  for (const [name, value] of changes) {
    if (value === undefined) values.delete(name);
    else values.set(name, value);
  }
}
