import { type RunState, type SessionEntry, SessionState } from "../../../../actors/index.ts";
import { SUMMARISED_KEY } from "../../../features/sessions/transcript.ts";
import { historyOf } from "../../../features/sessions/turn.ts";

/** How many turns lie between two checkpoints, at least. */
const CHECKPOINT_TURNS = 32;

/** One entry that stands for all before `index`, which have so many `turns`. */
interface Checkpoint {
  readonly index: number;
  readonly turns: number;
  readonly entry: SessionEntry;
}

/** Where among the entries a run came to hold the session, first left it, and last left it. */
interface Stay {
  readonly start: number;
  readonly end: number;
  lastEnd: number;
  hasSucceeded: boolean;
}

/** What other turns of a session did before one, and during its pauses. */
export interface Surroundings {
  readonly before: SessionEntry[];
  /** The fold of those. */
  readonly session: SessionState;
  readonly meanwhile: SessionEntry[];
}

/** A session's log, folded once, so that finding what a turn read costs no more than reading it did. */
export class PastSession {
  /** What later turns read. The queue and the accounts are left behind. */
  readonly #entries: SessionEntry[] = [];
  readonly #stays = new Map<string, Stay>();
  readonly #checkpoints: Checkpoint[] = [{ index: 0, turns: 0, entry: { type: "turn.erased" } }];

  constructor(log: readonly SessionEntry[]) {
    const session = new SessionState();
    const queuedAt = new Map<string, number>();
    let afterLastTurn = 0;
    for (const entry of log) {
      const turns = session.turns.length;
      session.apply(entry);
      if (entry.type === "session.summarised") this.#entries.push(entry);
      else if (entry.type === "turn.queued") queuedAt.set(entry.run, this.#entries.length);
      else if (entry.type.startsWith("turn.")) {
        if (entry.type === "turn.left") this.#addLeaving(entry, Math.max(afterLastTurn, queuedAt.get(entry.run) ?? 0));
        const isNew = session.turns.length > turns;
        // A checkpoint does not say which runs have been dropped, or have ended.
        if (entry.type === "turn.left" && isNew && !session.turns[turns])
          this.#entries.push({ type: "turn.dropped", run: entry.run });
        if (entry.type !== "turn.left" || isNew) this.#entries.push(entry);
        afterLastTurn = this.#entries.length;
        this.#addCheckpointIfDue(session);
      }
    }
  }

  hasSucceeded(run: string): boolean {
    return this.#stays.get(run)?.hasSucceeded === true;
  }

  /** It leaves out turns that are too old for the run to read, and numbers the others from 1. */
  around(run: RunState, maxTurns: number | undefined): Surroundings | undefined {
    const stay = this.#stays.get(run.id);
    if (!stay) return undefined;
    // Only summaries come during a turn, and it read none that came too late.
    const read = run.records.get(SUMMARISED_KEY);
    const wasRead = (entry: SessionEntry): boolean => entry.type === "session.summarised" && entry.before === read;
    const start = stay.start + this.#entries.slice(stay.start, stay.end).findIndex(wasRead) + 1;
    const latest = this.#checkpoints.findLastIndex(({ index }) => index <= stay.start);
    for (let back = 0; ; back = back * 2 + 1) {
      const { index, turns, entry } = this.#checkpoints[Math.max(latest - back, 0)] as Checkpoint;
      const between = (from: number, to: number): SessionEntry[] =>
        this.#entries
          .slice(from, to)
          .filter((each) => !("run" in each && each.run === run.id))
          .map((each) => (each.type === "session.summarised" ? { ...each, before: each.before - turns + 1 } : each));
      const before = [entry, ...between(index, start)];
      const session = new SessionState();
      for (const each of before) session.apply(each);
      const { summary, history } = historyOf(session, run, maxTurns);
      if (index === 0 || summary || history.length === maxTurns)
        return { before, session, meanwhile: between(stay.end, stay.lastEnd) };
    }
  }

  #addLeaving({ run, gave }: Extract<SessionEntry, { type: "turn.left" }>, start: number): void {
    const end = this.#entries.length;
    const stay = this.#stays.get(run) ?? { start, end, lastEnd: end, hasSucceeded: false };
    stay.lastEnd = end;
    stay.hasSucceeded ||= gave?.status === "SUCCEEDED";
    this.#stays.set(run, stay);
  }

  /** A paused turn needs its earlier entries when it goes on. */
  #addCheckpointIfDue({ turns, paused, state, metadata, vault }: SessionState): void {
    if (paused.size > 0 || turns.length < (this.#checkpoints.at(-1) as Checkpoint).turns + CHECKPOINT_TURNS) return;
    const entry: SessionEntry = { type: "turn.erased", state: [...state], metadata: [...metadata], vault: [...vault] };
    this.#checkpoints.push({ index: this.#entries.length, turns: turns.length, entry });
  }
}
