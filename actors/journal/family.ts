import type { ErrorInfo } from "../../machines/error.ts";
import {
  type ChildEntry,
  type Created,
  type Encoded,
  isSettledByRuntime,
  type Question,
  type SignalEntry,
} from "./entries.ts";
import { addUsage, NO_USAGE, type Usage } from "./usage.ts";

export interface Signal extends SignalEntry {
  /** Its place in the order of arrival. */
  readonly number: number;
}

export interface Asked {
  readonly question: Question;
  /** The call that asks, or for a child's question the child's key. */
  readonly call: string;
  readonly fromChild?: boolean;
  /** A function waits for it, and its call goes on meanwhile. */
  readonly isWait?: boolean;
  /** When it was put. */
  at?: number;
  answer?: Encoded;
  /** Where the answer stands among the run's entries. */
  order?: number;
  /** The signal that is its answer. */
  signal?: Signal | undefined;
}

/** A run's questions, by id. Answered ones pile up in a run that pauses often, so the open ones are listed apart. */
export class Questions extends Map<string, Asked> {
  /** Those that had no answer when last looked at. */
  readonly #open = new Map<string, Asked>();
  readonly #run: { readonly latestAt: number };

  constructor(run: { readonly latestAt: number }) {
    super();
    this.#run = run;
  }

  override set(id: string, asked: Asked): this {
    asked.at = this.#run.latestAt;
    this.#open.set(id, asked);
    return super.set(id, asked);
  }

  override delete(id: string): boolean {
    this.#open.delete(id);
    return super.delete(id);
  }

  open(): Asked[] {
    for (const [id, { answer }] of this.#open) if (answer !== undefined) this.#open.delete(id);
    return [...this.#open.values()];
  }
}

/** In a fork: the old run's child, whose work the new one begins with. */
export interface Origin {
  readonly id: string;
  readonly repeatEffects: boolean;
  readonly request?: string | undefined;
}

/** What a parent's journal says of one child run. */
export interface Child {
  readonly key: string;
  readonly id: string;
  readonly agent: string;
  readonly origin: Origin | undefined;
  readonly isRemote: boolean | undefined;
  /** For a child that a function asks for: the fingerprint of what identifies the request. */
  readonly request: string | undefined;
  refusal?: ErrorInfo | undefined;
  status: "working" | "paused" | "ended";
  /** Where its end stands among the run's entries. */
  order?: number;
  usage: Usage;
  /** The ids under which the parent holds the child's open questions, answered or not. */
  readonly asked: Set<string>;
  unknownEffects: readonly { readonly tool: string; readonly args: Encoded }[];
}

/** The fold of a run's entries about its children. Their questions stand among the run's own. */
export class Family {
  readonly children = new Map<string, Child>();
  /** By key: children of the run that this one is a fork of, which had not finished. */
  readonly origins = new Map<string, Origin>();
  /** The key of the child to which the run has been handed over. */
  successor: string | undefined;
  readonly #byCall = new Map<string, Child[]>();
  readonly #questions: Map<string, Asked>;

  constructor(questions: Map<string, Asked>) {
    this.#questions = questions;
  }

  get usage(): Usage {
    let sum = NO_USAGE;
    for (const { usage } of this.children.values()) sum = addUsage(sum, usage);
    return sum;
  }

  unfinished(): Child[] {
    return [...this.children.values()].filter(({ status }) => status !== "ended");
  }

  /** The run that a call or task is, or those that its function has started. */
  madeBy(call: string): readonly Child[] {
    return this.#byCall.get(call) ?? [];
  }

  apply(entry: ChildEntry, order: number): void {
    const { child: key } = entry;
    if (entry.type === "child.inherited")
      return void this.origins.set(key, {
        id: entry.origin,
        repeatEffects: entry.repeatEffects,
        request: entry.request,
      });
    if (entry.type === "child.started") {
      const { id, agent, isRemote, request } = entry;
      if (entry.takesOver) this.successor = key;
      const origin = this.origins.get(key);
      const child: Child = {
        key,
        id,
        agent,
        origin,
        isRemote,
        request,
        status: "working",
        usage: NO_USAGE,
        asked: new Set(),
        unknownEffects: [],
      };
      this.children.set(key, child);
      const [call = key] = key.split("#", 1);
      this.#byCall.get(call)?.push(child) ?? this.#byCall.set(call, [child]);
      return;
    }
    const child = this.children.get(key);
    if (!child || child.status === "ended") return;
    if (entry.type === "child.asked") {
      this.#close(child, entry.closed ?? []);
      for (const question of entry.questions) {
        child.asked.add(question.id);
        this.#questions.set(question.id, { question, call: key, fromChild: true });
      }
      if (entry.paused) child.status = "paused";
      child.usage = entry.paused?.usage ?? child.usage;
      return;
    }
    if (entry.type === "child.woken") {
      child.status = "working";
      return this.#close(child, entry.closed);
    }
    this.#close(child, [...child.asked]);
    child.status = "ended";
    child.order = order;
    child.usage = entry.usage;
    child.refusal = entry.refusal;
    child.unknownEffects = entry.unknownEffects ?? [];
  }

  /** A question that a person has answered is kept, so that the same answer given again joins the first. */
  #close(child: Child, ids: readonly string[]): void {
    for (const id of ids) {
      child.asked.delete(id);
      const asked = this.#questions.get(id);
      if (asked && (asked.answer === undefined || isSettledByRuntime(asked.question))) this.#questions.delete(id);
    }
  }
}

/** A child that a user's function makes is known by its call, and by its name or else its place among those with none. */
export function nestedKey(call: string, place: number | string): string {
  return typeof place === "number" ? `${call}#${place}` : `${call}#=${encodeURIComponent(place.toWellFormed())}`;
}

/** The id under which a parent holds its child's question, and the way back. */
export function parentsId(key: string, id: string): string {
  return `${key}/${id}`;
}

/** What the root puts before the ids of a run's questions. A tree that began in another service has its root here. */
export function rootsPrefix({ parent }: Created): string {
  return parent && parent.remoteId === undefined ? (parent.prefix ?? "") + parentsId(parent.key, "") : "";
}

/** Whether a user's function made the run, or one of its ancestors, and so may be waiting for it. */
export function isWithinCall({ parent }: Created): boolean {
  return parent !== undefined && `${parent.prefix ?? ""}${parent.key}`.includes("#");
}

export function childsId(key: string, id: string): string {
  return id.slice(key.length + 1);
}
