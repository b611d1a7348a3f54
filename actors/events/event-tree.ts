import { isSettled } from "../../machines/run.ts";
import { type Child, parentsId, rootsPrefix } from "../journal/family.ts";
import type { Fact, Journal } from "../journal/journal.ts";
import type { Presenter } from "../journal/presenter.ts";
import type { RunState } from "../journal/run-state.ts";
import type { Branch, EventSink } from "./event-queue.ts";
import { addressed, eventsOf, positionOf, type RunEvent } from "./events.ts";
import type { Follower, FollowerSink } from "./follower.ts";

export interface TreeSource {
  readonly presenter: Presenter;
  follow(id: string, sink: FollowerSink): Follower;
  actorOf(
    id: string,
  ): { readonly journal: Journal; readonly context: Record<"text" | "reasoning", string> } | undefined;
  /** A child that `isNew` does not exist yet, and will be heard from its first entry. */
  branch(child: Child, isNew: boolean, sink: EventSink): Branch;
}

export interface TreeOptions {
  /** Only events after the one with this id. Children that had not ended by then are told from their start. */
  readonly after?: number | undefined;
  /** A pause is not told as the end until `follower.stopAtPauses()`. */
  readonly throughPauses?: boolean;
}

/** Tells a run's events, with those of its children among them. Nothing is read until `follower.catchUp()`. */
export class EventTree implements FollowerSink, Branch {
  readonly follower: Follower;
  readonly #source: TreeSource;
  readonly #sink: EventSink;
  readonly #after: number;
  readonly #branches = new Map<string, Branch>();
  /** Children met while passing over old entries. They may yet turn out to have ended among those. */
  readonly #unopened = new Set<Child>();
  /** The ids of the descendants' questions that a root has stored. Only these can be answered. */
  readonly #answerable = new Set<string>();
  /** By child: `tool.waiting` events whose questions are still on their way up, and the changes of status behind them. */
  readonly #held = new Map<string, RunEvent[]>();
  /** By child: the way that its events take. Those that were held take it too, or later ones would overtake them. */
  readonly #outlets = new Map<string, (event: RunEvent) => void>();
  /** The run's own events wait here while a child that came before them is being read. */
  #turn: Promise<void> | undefined;
  /** The children whose ends have had their turn, until their branches close. */
  readonly #ended = new Set<string>();
  /** It is telling stored entries, and a child's journal may be read far ahead of them. */
  #isReplaying = false;
  #state: RunState | undefined;
  #pause: RunEvent | undefined;
  /** Whether the reader may be holding text, from this connection or from an earlier one. */
  #hasText: boolean;
  /** What is still on its way is part of the text so far, or of a stored reply, and must not be told twice. */
  #muted = 0;

  constructor(id: string, source: TreeSource, sink: EventSink, { after = 0, throughPauses = false }: TreeOptions) {
    this.#source = source;
    this.#sink = sink;
    this.#after = after;
    this.#hasText = after > 0;
    this.follower = source.follow(id, this);
    this.follower.throughPauses = throughPauses;
  }

  get hasText(): boolean {
    return this.#hasText;
  }

  fact(fact: Fact, state: RunState): void {
    const { entry } = fact;
    const child = "child" in entry ? state.family.children.get(entry.child) : undefined;
    this.#state = state;
    if (child && entry.type === "child.started") this.#unopened.add(child);
    this.#isReplaying ||= this.follower.isReading;
    if (child) this.#releaseInTurn(child, entry.type === "child.asked" ? entry.questions : []);
    if (fact.position < positionOf(this.#after)) {
      if (child && entry.type === "child.ended") this.#unopened.delete(child);
      return;
    }
    if (child && entry.type !== "child.started") {
      this.#openBranches(state);
      const branch = this.#branches.get(child.key);
      if (entry.type !== "child.asked" || entry.paused) this.#inTurn(() => branch?.level());
      if (entry.type === "child.ended") this.#inTurn(() => this.#closeBranch(child.key));
    }
    this.#pause = undefined;
    for (const event of eventsOf(fact, state, this.#source.presenter)) {
      if (this.follower.throughPauses && event.type === "run.settled" && !fact.after.final) this.#pause = event;
      else if ((event.id ?? 0) > this.#after) this.#push(event);
    }
    this.#openBranches(state);
  }

  live(event: RunEvent): void {
    if (this.#muted > 0) return;
    this.#hasText = true;
    this.#push(event);
  }

  caughtUp(state: RunState, hasMissedText: boolean): void {
    this.#openBranches(state, false);
    this.#inTurn(() => {
      this.#isReplaying = false;
      for (const key of [...this.#held.keys()]) this.#release(key, state.family.children.get(key)?.status);
    });
    const actor = this.#source.actorOf(state.id);
    if (!hasMissedText || !actor || isSettled(state.standing.stage)) return;
    const { reasoning, text } = actor.context;
    this.#muted++;
    actor.journal.afterStored(() => {
      this.#muted--;
      for (const [kind, soFar] of [
        ["reasoning", reasoning],
        ["text", text],
      ] as const) {
        if (soFar && this.#hasText) this.#push(addressed({ type: `${kind}.reset` }, state));
        if (soFar) this.#push(addressed({ type: `${kind}.delta`, text: soFar }, state));
      }
      this.#hasText ||= text !== "";
    });
  }

  settled(): void {
    if (this.#pause) this.#push(this.#pause);
    this.#inTurn(() => {
      this.stop();
      this.#sink.end();
    });
  }

  failed(error: unknown): void {
    this.stop();
    this.#sink.end({ error });
  }

  level(): Promise<void> | undefined {
    if (this.#state?.standing.stage.final) return this.#turn;
    return this.follower.catchUp().then(() => this.#turn);
  }

  stop(): void {
    this.follower.stop();
    for (const key of this.#branches.keys()) this.#closeBranch(key);
  }

  /** Says whether it has held the event back. */
  #hold(key: string, event: RunEvent): boolean {
    const held = this.#held.get(key);
    const isAhead = this.#isReplaying && (isAnswer(event) || held?.some(isAnswer));
    const isBehind = held && (event.type === "run.status" || isAhead);
    const isEarly = isBehind || (event.type === "tool.waiting" && !this.#answerable.has(event.pending.id));
    if (!isEarly) return false;
    if (held) held.push(event);
    else this.#held.set(key, [event]);
    return true;
  }

  /** So a question has the same place among the run's own events for every reader. */
  #releaseInTurn({ key, status }: Child, asked: readonly { readonly id: string }[]): void {
    this.#inTurn(() => {
      for (const { id } of asked) this.#answerable.add(id);
      if (status === "ended") this.#ended.add(key);
      this.#release(key, status);
    });
  }

  /** Once a child has paused or ended, no more of its questions are on their way. */
  #release(key: string, status: Child["status"] | undefined): void {
    const held = this.#held.get(key) ?? [];
    const isOver = status === "ended" || (status === "paused" && !this.#isReplaying);
    this.#held.delete(key);
    for (const event of held) if (isOver || !this.#hold(key, event)) this.#outlets.get(key)?.(event);
  }

  #openBranches(state: RunState, areNew = !this.follower.isReading): void {
    const prefix = rootsPrefix(state.created);
    for (const child of this.#unopened) {
      const early: RunEvent[] = [];
      this.#outlets.set(child.key, (event) => void early.push(event));
      const hear = (told: RunEvent): void => {
        if (told.type === "run.settled") return;
        const event = asChilds(child.isRemote ? withPrefix(told, prefix + parentsId(child.key, "")) : told);
        if (prefix !== "" || this.#ended.has(child.key) || !this.#hold(child.key, event))
          this.#outlets.get(child.key)?.(event);
      };
      this.#branches.set(child.key, this.#source.branch(child, areNew, { push: hear, end() {} }));
      // None of its events may come before the one that tells of its start.
      this.#inTurn(() => {
        this.#outlets.set(child.key, (event) => this.#sink.push(event));
        for (const event of early.splice(0)) this.#sink.push(event);
      });
    }
    this.#unopened.clear();
  }

  #closeBranch(key: string): void {
    this.#branches.get(key)?.stop();
    this.#branches.delete(key);
    this.#outlets.delete(key);
    this.#ended.delete(key);
  }

  #push(event: RunEvent): void {
    if (this.#turn) this.#inTurn(() => this.#sink.push(event));
    else this.#sink.push(event);
  }

  #inTurn(work: () => Promise<void> | undefined | ReturnType<EventSink["push"]>): void {
    const done = this.#turn ? this.#turn.then(work) : work();
    if (!done) return;
    const turn: Promise<void> = done
      .catch((error) => this.failed(error))
      .then(() => {
        if (this.#turn === turn) this.#turn = undefined;
      });
    this.#turn = turn;
  }
}

function isAnswer({ type }: RunEvent): boolean {
  return type === "tool.answered";
}

/** Another service does not know under which ids the root holds its questions. */
function withPrefix(event: RunEvent, prefix: string): RunEvent {
  if (event.type === "tool.answered") return { ...event, pendingId: prefix + event.pendingId };
  if (event.type === "tool.waiting") return { ...event, pending: { ...event.pending, id: prefix + event.pending.id } };
  return event;
}

/** `id` is a place in the run that is being read, so a child's event carries its own under another name. */
function asChilds(event: RunEvent): RunEvent {
  if (event.id === undefined) return event;
  const { id, ...rest } = event;
  return { ...rest, ownId: id } as RunEvent;
}
