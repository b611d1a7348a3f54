import { type CallStage, type CallTransition, type Effect, initialCallStage } from "../../machines/call.ts";
import type { ErrorInfo } from "../../machines/error.ts";
import { EffectNotes, type OpenEffect } from "./call-effects.ts";
import type {
  CallResult,
  Created,
  Encoded,
  Entry,
  ModelCall,
  Question,
  RunRecords,
  TransitionEntry,
} from "./entries.ts";
import { bytesOf, isSettledByRuntime } from "./entries.ts";
import { type Asked, Family, Questions } from "./family.ts";
import { List } from "./list.ts";
import { closeReceipts, type FiledReceipt, fileReceipt, placeOfReceipt } from "./receipts.ts";
import { advance, NEW_STANDING, type Standing } from "./standing.ts";
import { TaskResults } from "./task-results.ts";
import { addUsage, NO_USAGE, type Usage } from "./usage.ts";
import { Waits } from "./waits.ts";

export interface Call {
  readonly tool: string;
  stage: CallStage;
  attempts: number;
  /** How many of them failed and were to be made again, and when the next may begin. */
  retries?: number;
  retryAt?: number;
  firstRun?: string;
  idempotencyKey?: string;
  /** The id of the latest question about an unknown outcome that has held it up. */
  unknown?: string;
  /** The latest attempt, until its outcome is known. */
  open: OpenAttempt | undefined;
  result: CallResult | undefined;
}

interface OpenAttempt {
  readonly effect: Effect;
  readonly args: Encoded;
  readonly prints: readonly string[] | undefined;
  readonly isTask: boolean | undefined;
  readonly owner: string | undefined;
  readonly at: number;
}

/** A model call that has been sent from this process and not answered. */
export interface OpenModelCall {
  readonly key: string;
  /** What it has used so far. */
  estimate(): ModelCall;
}

const NO_EFFECT_NOTES = new EffectNotes();

/** The record that a parent writes again whenever a descendant gets something done. */
export const PROGRESS_KEY = "progress";

/** Most runs pause once or twice, for long, and are not worth any memory meanwhile. */
const MANY_PAUSES = 8;

const NOTHING: ReadonlyMap<string, never> = new Map<string, never>();

/** Any entry may have been given a time as it was written. 0 if it has none. */
export function timeOf(entry: Entry): number {
  return (entry as { readonly at?: number }).at ?? 0;
}

/** The fold of a run's journal. Only `apply` changes it. */
export class RunState {
  readonly id: string;
  readonly created: Created;
  standing: Standing = NEW_STANDING;
  /** The runtime that has the run, or had it last. */
  lastOwner: string | undefined;
  updatedAt: number;
  /** The latest time that any entry has. */
  latestAt = 0;
  output: Encoded | undefined;
  error: ErrorInfo | undefined;
  /** One for each step, in the order in which they began. */
  readonly receipts: FiledReceipt[] = [];
  usage: Usage = NO_USAGE;
  modelMs = 0;
  toolMs = 0;
  frameworkMs = 0;
  readonly steers: string[] = [];
  steeringKeys: Set<string> | undefined;
  /** The calls that have changed `state` or `metadata`, in the order in which they finished. */
  changingCalls: string[] | undefined;
  /** Walks that failed and were made again, and when the latest of them may begin. */
  retries = 0;
  discards = 0;
  retryAt = 0;
  /** It has started a call that is not a `read`. */
  hasEffects = false;
  /** A call's outcome has been unknown, so later ones may be repeats of it. */
  hadUnknownOutcome = false;
  /** Only `apply` puts another in its place. */
  effects = NO_EFFECT_NOTES;
  /** How often something has come that a waiting step may have waited for: an answer, or a change in a paused child. */
  wakeUps = 0;
  pauses = 0;
  /** The questions that have been answered since it last paused. */
  newlyAnswered: Asked[] | undefined;
  /** Recoveries since the run last got anything done. */
  recoveries = 0;
  recoveredAt = 0;
  /** About how large its journal is. */
  bytes = 0;
  /** Time spent RUNNING before the latest change of status. */
  #ranMs = 0;
  stopping: Extract<Entry, { type: "run.stopping" }> | undefined;
  /** No part of the fold: those who make the calls keep it, so that an ending can count them. */
  readonly openModelCalls = new List<OpenModelCall>();
  // Made on first use: a run that waits for its first reply has nothing in any of them.
  #path: readonly string[] | undefined;
  #records: Map<string, unknown> | undefined;
  #calls: Map<string, Call> | undefined;
  /** Kept up only once it has been asked for. */
  #unfinishedCalls: Map<string, Call> | undefined;
  #questions: Questions | undefined;
  /** A ruling made elsewhere can come before the question that it answers. */
  #earlyAnswers: Map<string, Encoded> | undefined;
  #family: Family | undefined;
  #tasks: TaskResults | undefined;
  #waits: Waits | undefined;
  /** How many entries have been folded in. */
  #order = 0;

  constructor(id: string, created: Created) {
    this.id = id;
    this.created = created;
    this.updatedAt = created.at;
  }

  apply(entry: Entry): void {
    const before = this.standing;
    if (before.stage.final) return;
    if (entry.type !== "step.skipped") {
      this.bytes += bytesOf(entry);
      this.latestAt = Math.max(this.latestAt, timeOf(entry));
    }
    this.#order++;
    const standing = advance(before, entry);
    if (standing.stage !== before.stage) this.#moved(entry as TransitionEntry);
    else this.#note(entry);
    this.#waits?.mark(entry);
    this.standing = standing;
  }

  /** Agent names, from the root down to this run's. All of its events share the array. */
  get path(): readonly string[] {
    this.#path ??= Object.freeze([...(this.created.parent?.path ?? []), this.created.agent]);
    return this.#path;
  }

  get records(): RunRecords {
    return (this.#records ?? NOTHING) as RunRecords;
  }

  get calls(): ReadonlyMap<string, Call> {
    return this.#calls ?? NOTHING;
  }

  /** The calls that have no result yet. */
  get unfinishedCalls(): ReadonlyMap<string, Call> {
    this.#unfinishedCalls ??= new Map(this.calls);
    for (const [id, call] of this.#unfinishedCalls)
      if (call.result || this.calls.get(id) !== call) this.#unfinishedCalls.delete(id);
    return this.#unfinishedCalls;
  }

  get questions(): ReadonlyMap<string, Asked> {
    return this.#questions ?? NOTHING;
  }

  get family(): Family {
    this.#questions ??= new Questions(this);
    this.#family ??= new Family(this.#questions);
    return this.#family;
  }

  get tasks(): TaskResults {
    this.#tasks ??= new TaskResults();
    return this.#tasks;
  }

  get waits(): Waits {
    this.#questions ??= new Questions(this);
    this.#waits ??= new Waits(this.#questions, this.created.parent !== undefined);
    return this.#waits;
  }

  /** Whether it or a run below it has ever had a timer or a signal. */
  get hasWaits(): boolean {
    return this.#waits !== undefined;
  }

  /** Its state may be kept through a pause, and with it whatever a walk has left for the next. */
  get pausesOften(): boolean {
    return this.pauses >= MANY_PAUSES;
  }

  get hasChildren(): boolean {
    return Boolean(this.#family?.children.size);
  }

  /** Whether anything can be in the ledger of its session or tree. */
  get sharesLedger(): boolean {
    const { sessionId, parent, forkOf } = this.created;
    return Boolean(sessionId ?? parent ?? forkOf) || this.hasChildren || this.hadUnknownOutcome;
  }

  /** It has ended, or will without doing anything more. */
  get isOver(): boolean {
    return this.standing.stage.final || this.stopping !== undefined;
  }

  /** Its own and its children's, as far as they have ended or paused. */
  get totalUsage(): Usage {
    return this.hasChildren ? addUsage(this.usage, this.family.usage) : this.usage;
  }

  /** The arguments of a call whose latest attempt has no sure outcome. */
  argumentsOfAttempt(call: string): Encoded | undefined {
    return (this.calls.get(call)?.open ?? this.effects.unknown.get(call))?.args;
  }

  isAnswered(id: string): boolean {
    return this.questions.get(id)?.answer !== undefined || this.#earlyAnswers?.has(id) === true;
  }

  receiptOf(step: string): FiledReceipt | undefined {
    return this.receipts.at(placeOfReceipt(this.receipts, step));
  }

  runningMs(now: number): number {
    return this.#ranMs + (this.standing.stage.name === "RUNNING" ? now - this.updatedAt : 0);
  }

  /** The calls with no outcome that may have had their effect: those that were started, and the external ones that were handed out. */
  openEffects(): OpenEffect[] {
    const effects: OpenEffect[] = [];
    for (const [call, { tool, open }] of this.calls)
      if (open && open.effect !== "read") effects.push({ call, tool, ...open });
    for (const { call, question, answer, fromChild } of this.questions.values()) {
      if (question.kind !== "external" || question.effect === "read" || answer !== undefined || fromChild) continue;
      effects.push({ call, tool: question.tool, args: question.args, prints: question.prints });
    }
    return effects;
  }

  /** The questions that have no answer yet. */
  open(): Asked[] {
    return !this.#questions || this.isOver ? [] : this.#questions.open();
  }

  /** The open question that expires first, if any does. Only a root keeps the time: it may hold an answer that was in time. */
  firstToExpire(): (Question & { expiresAt: number }) | undefined {
    if (this.created.parent) return undefined;
    const timed = this.open().flatMap(({ question }) =>
      question.expiresAt === undefined ? [] : [{ ...question, expiresAt: question.expiresAt }],
    );
    return timed.sort((a, b) => a.expiresAt - b.expiresAt)[0];
  }

  #moved(entry: TransitionEntry): void {
    this.#ranMs = this.runningMs(entry.at);
    this.frameworkMs += entry.frameworkMs ?? 0;
    this.updatedAt = entry.at;
    if (entry.type === "run.paused") {
      this.pauses++;
      this.newlyAnswered = undefined;
    }
    if ("output" in entry) this.output = entry.output;
    if (!("error" in entry)) return;
    this.error = entry.error;
    closeReceipts(this.receipts, entry.type === "run.failed" ? "FAILED" : "CANCELLED");
  }

  #note(entry: Entry): void {
    switch (entry.type) {
      case "step.skipped":
      case "step.started":
      case "step.finished":
        fileReceipt(this.receipts, entry);
        break;
      case "recorded":
        this.#records ??= new Map();
        // What every walk records anew is no progress.
        if (!this.#records.has(entry.key) || entry.key === PROGRESS_KEY) this.recoveries = 0;
        this.#records.set(entry.key, entry.value);
        if (!entry.model) break;
        this.usage = addUsage(this.usage, entry.model.usage);
        this.modelMs += entry.model.ms;
        break;
      case "model.retried":
      case "model.switched":
        this.modelMs += entry.ms;
        break;
      case "call.waiting":
      case "call.lost": {
        const call = this.#move(entry.call, entry.question.tool, entry.type);
        if (!call) break;
        if (entry.type === "call.lost") call.unknown = entry.question.id;
        this.hadUnknownOutcome ||= entry.type === "call.lost";
        this.#questions ??= new Questions(this);
        this.#questions.set(entry.question.id, { question: entry.question, call: entry.call });
        this.#answerEarly(entry.question);
        this.recoveries = 0;
        break;
      }
      case "call.answered":
        this.#answer(entry.id, entry.answer, entry.signal);
        break;
      case "wait.started":
      case "wait.ended":
      case "wait.withdrawn":
      case "signal.received":
        this.waits.apply(entry, this.#order);
        if (entry.type === "wait.ended") this.recoveries = 0;
        break;
      case "call.retried": {
        const call = this.calls.get(entry.call);
        if (call) Object.assign(call, { retries: (call.retries ?? 0) + 1, retryAt: entry.retryAt });
        break;
      }
      case "call.keyed":
      case "call.inherited":
      case "call.ruled":
        this.#effectNotes().apply(entry);
        break;
      case "call.started": {
        const call = this.#move(entry.call, entry.tool, entry.type);
        if (!call) break;
        call.attempts++;
        this.hadUnknownOutcome ||= call.open?.effect === "write";
        if (entry.effect !== "read") this.hasEffects = true;
        if (entry.firstRun !== undefined) call.firstRun = entry.firstRun;
        if (entry.idempotencyKey !== undefined) call.idempotencyKey = entry.idempotencyKey;
        const { effect, args, prints, isTask } = entry;
        call.open = { effect, args, prints, isTask, owner: this.standing.owner, at: timeOf(entry) || this.latestAt };
        break;
      }
      case "call.finished": {
        const call = this.#move(entry.call, entry.tool, entry.type);
        if (!call) break;
        if (entry.result.isUnknown) this.#keepUnknown(entry.call, call);
        call.open = undefined;
        call.result = entry.result;
        this.#waits?.close(entry.call);
        if (entry.result.state || entry.result.metadata) {
          this.changingCalls ??= [];
          this.changingCalls.push(entry.call);
        }
        this.toolMs += entry.ms ?? 0;
        this.recoveries = 0;
        break;
      }
      case "child.started":
      case "child.inherited":
      case "child.asked":
      case "child.woken":
      case "child.ended":
        if (entry.withdrawn || (entry.type === "child.asked" && entry.questions.some(isSettledByRuntime)))
          this.waits.withdraw(entry.withdrawn ?? []);
        this.family.apply(entry, this.#order);
        if (entry.type === "child.asked") for (const question of entry.questions) this.#answerEarly(question);
        if (entry.type === "child.woken") this.wakeUps++;
        if (entry.type === "child.ended") this.recoveries = 0;
        break;
      case "task.started":
      case "task.finished":
        this.tasks.apply(entry, this.created.isWorkflow ? this.#order : undefined);
        if (entry.type === "task.started") break;
        this.#waits?.close(entry.task);
        if (entry.isUnknown) this.#keepUnknown(entry.task, this.calls.get(entry.task));
        this.#closeTask(entry.task, entry.status === "cancelled" && entry.hasRun !== false);
        this.recoveries = 0;
        break;
      case "run.claimed":
        this.lastOwner = entry.owner;
        break;
      case "run.stopping":
        this.stopping = entry;
        break;
      case "discarded":
        this.#records?.delete(entry.key);
        this.discards++;
        break;
      case "run.steered":
        this.steers.push(entry.text);
        if (entry.key !== undefined) this.steeringKeys = (this.steeringKeys ?? new Set()).add(entry.key);
        break;
      case "run.retried":
        this.retries++;
        this.retryAt = entry.retryAt;
        this.receipts.length = 0;
        break;
      case "run.recovered":
        this.recoveries++;
        this.recoveredAt = entry.at ?? 0;
        break;
    }
  }

  #answer(id: string, answer: Encoded, signal?: number): void {
    const asked = this.questions.get(id);
    if (!asked) this.#earlyAnswers = (this.#earlyAnswers ?? new Map()).set(id, answer);
    if (!asked || asked.answer !== undefined) return;
    asked.answer = answer;
    asked.order = this.#order;
    this.newlyAnswered ??= [];
    this.newlyAnswered.push(asked);
    if (signal !== undefined) this.waits.take(asked, signal);
    if (!asked.fromChild && !asked.isWait) this.#move(asked.call, asked.question.tool, "call.answered");
    this.wakeUps++;
  }

  #answerEarly({ id }: Question): void {
    const answer = this.#earlyAnswers?.get(id);
    if (answer !== undefined && this.#earlyAnswers?.delete(id)) this.#answer(id, answer);
  }

  #effectNotes(): EffectNotes {
    if (this.effects === NO_EFFECT_NOTES) this.effects = new EffectNotes();
    return this.effects;
  }

  #keepUnknown(id: string, call: Call | undefined): void {
    const args = (call?.open ?? this.questions.get(`${id}:external`)?.question)?.args;
    if (call && args !== undefined) this.#effectNotes().unknown.set(id, { tool: call.tool, args });
    this.hadUnknownOutcome = true;
  }

  /** A task that is cancelled with its outcome unknown takes its question with it, and stays an unknown effect. */
  #closeTask(task: string, isCutOff: boolean): void {
    const call = this.calls.get(task);
    if (!call) return;
    if (call.stage.name === "unknown") this.#questions?.delete(call.unknown ?? "");
    if (call.stage.name === "waiting") this.#questions?.delete(`${task}:approval`);
    this.#move(task, call.tool, "call.finished");
    if (isCutOff) return;
    call.open = undefined;
    // The result is among the tasks'. All that can still be asked of the call is the idempotency key that it inherited.
    if (call.firstRun === undefined) this.#calls?.delete(task);
  }

  /** Gives nothing back if the call's machine does not allow the move. */
  #move(id: string, tool: string, transition: CallTransition): Call | undefined {
    const known = this.calls.get(id);
    const call = known ?? {
      tool,
      stage: initialCallStage,
      attempts: 0,
      open: undefined,
      result: undefined,
    };
    const stage = call.stage.after(transition);
    if (!stage) return undefined;
    call.stage = stage;
    this.#calls ??= new Map();
    if (!known) this.#calls.set(id, call);
    this.#unfinishedCalls?.set(id, call);
    return call;
  }
}
