import {
  addUsage,
  type Encoded,
  fingerprintOf,
  NO_USAGE,
  overrideBudget,
  type Past,
  type RecordKey,
  type Run,
  type RunState,
  type SandboxCall,
  type SandboxedRun,
  type SandboxOutcome,
  takesTurns,
  type Usage,
} from "../../../../actors/index.ts";
import { type ErrorCode, errorFrom, TroupeError } from "../../../../machines/error.ts";
import { codec } from "../../../base/codec.ts";
import { REPORTS_KEY } from "../../../features/answers/report.ts";
import { vaultOf } from "../../../features/safety/vault.ts";
import type { Model, Reply } from "../../../models/model.ts";
import { digestOfOverwritten, overwrittenKey, STEP_CALL_PREFIX, type StepState } from "../../../pipeline/custom.ts";
import { stepOptionsOf } from "../../../pipeline/state.ts";
import { isAgent } from "../../../runtime/registry.ts";
import { type MadeCall, printOf, toMadeCall } from "./calls.ts";
import { type Counterpart, Counterparts } from "./counterparts.ts";
import { IsolatedRun, isHosted, type ModelQuestion } from "./isolated-run.ts";
import { type PastCall, type PastQuestion, printOfPlace } from "./past-calls.ts";
import type { PastLogs } from "./past-logs.ts";
import { type PastRun, treeOf } from "./past-run.ts";
import { steersBy } from "./past-steering.ts";
import { QuestionQueue } from "./question-queue.ts";
import type { Sandboxes } from "./sandboxes.ts";

/** The first call that differs. A side that made no such call is absent. */
export interface CallChange {
  readonly before?: MadeCall | undefined;
  readonly after?: MadeCall | undefined;
}

/** A run goes on when one of these requests fails, and so may have no reply to it. */
const OPTIONAL_KEY = /^(reason|evaluation|claims|revision:reflect)\b/;

const FREE_CALL: Usage = { ...NO_USAGE, modelCalls: 1 };

function startOf({ created }: RunState): MadeCall {
  return { tool: created.agent, args: created.guarded ? undefined : codec.decode(created.input) };
}

/** A fork may have inherited a result without a rule's verdict on it, whose key names the text. */
function recordOf<Value>({ work, origins }: PastRun, key: RecordKey<Value>): Value | undefined {
  const runs = key.startsWith("rule:") ? [work, ...origins.map(({ state }) => state)] : [work];
  return runs.find(({ records }) => records.has(key))?.records.get(key);
}

function wasCancelled({ state }: PastRun): boolean {
  return state.standing.stage.name === "CANCELLED";
}

/** Puts one stored run to new code. It gives every call a stand-in, so none can run. */
export class ReplayRun extends IsolatedRun implements Past {
  readonly past: Past = this;
  change: CallChange | undefined;
  /** It has asked for something that failed or lost a race, and so left no result. That may come to nothing again. */
  gap: string | undefined;
  /** What the run counts for the replies that a fork has inherited, and so never paid for. */
  inheritedUsage = NO_USAGE;
  readonly #root: PastRun;
  readonly #logs: PastLogs;
  readonly #reusesReplies: boolean;
  readonly #counterparts: Counterparts;
  readonly #questions: QuestionQueue;
  /** The children whose answers have been compared. */
  readonly #compared = new Set<string>();
  readonly #states = new Map<string, RunState>();
  readonly #hosted = new Set<string>();
  #catchUpSession: ((until: number) => Promise<void>) | undefined;

  constructor(sandboxes: Sandboxes, root: PastRun, logs: PastLogs, reusesReplies: boolean) {
    super(sandboxes);
    this.#root = root;
    this.#logs = logs;
    this.#reusesReplies = reusesReplies;
    this.#counterparts = new Counterparts(root);
    this.#questions = new QuestionQueue(treeOf(root).flatMap(({ questions }) => questions));
  }

  override async run(): Promise<Run> {
    const run = await super.run();
    const before = run.status === "SUCCEEDED" && !this.problem && this.#firstDropped();
    if (before) this.change = { before: toMadeCall(before) };
    if (this.change) this.change = await this.#masked(this.change);
    return run;
  }

  protected async start(): Promise<Run> {
    const { supervisor, router, agents } = this.parts;
    const { state, entries } = this.#root;
    const old = state.created;
    const program = supervisor.programs.forNewRun(this.sandboxes.agent.name);
    const { refusal } = program.accept(codec.decode(old.input)) ?? {};
    if (refusal) throw errorFrom(old.guarded ? { ...refusal, message: "The input does not suit the agent." } : refusal);

    const { agent } = this.sandboxes;
    const maxTurns = isAgent(agent) ? agent.maxHistoryTurns : undefined;
    if (takesTurns(old)) this.#catchUpSession = await this.#logs.copySession(state, maxTurns, supervisor.store);
    const remembering = [...agents.values()].filter((each) => isAgent(each) && each.memory);
    for (const name of new Set(remembering.map(({ name }) => name))) {
      const first = treeOf(this.#root).find((past) => past.state.created.agent === name) ?? this.#root;
      await this.#logs.copyMemories(name, first.state.created, supervisor.store);
    }

    // A task that was run again alone began with the results that it reads.
    const admittedAt = stepOptionsOf(old).only ? entries.findIndex(({ type }) => type === "run.admitted") : 0;
    const { type, at, input, source, tenantId, userId, sessionId, scopes, model, metadata, options, forkOf } = old;
    const created = {
      agent: program.name,
      version: program.version,
      isWorkflow: program.isWorkflow,
      guarded: old.guarded || program.guarded || undefined,
      budget: overrideBudget(program.budget, old.budget),
      ...{ type, at, input, source, tenantId, userId, sessionId, scopes, model, metadata, options, forkOf },
    };
    return router.local.startWith(created, entries.slice(1, admittedAt), { id: state.id }).settled;
  }

  onWalk(run: RunState): void {
    this.#states.set(run.id, run);
    if (!this.sandboxes.remotes.has(run.created.agent) && this.#counterparts.pair(run)) this.#steer(run);
  }

  stateOf(run: RunState): RunState | undefined {
    return this.#counterparts.of(run.id)?.state;
  }

  recorded<Value>(context: SandboxedRun, key: RecordKey<Value>): Value {
    const past = this.#counterpartOf(context);
    const value = recordOf(past, key);
    if (value !== undefined) return value;
    const reason = `It needs the record "${key}", which the stored run lacks.`;
    if (past.state.standing.stage.name !== "SUCCEEDED") throw context.fail(this.#noteGap(reason));
    const wentWithout = OPTIONAL_KEY.test(key) && past.work.records.has(REPORTS_KEY);
    throw wentWithout ? this.#noteGap(reason, "MODEL_FAILED") : this.stop(context, reason);
  }

  wasDone(run: RunState, once: string): boolean {
    const past = this.#counterparts.of(run.id);
    const next = past?.queue.withKey(once);
    return next?.isRepeat === true && !past?.questions.some(({ call }) => call === next.call);
  }

  standInFor(context: SandboxedRun, call: SandboxCall): (() => Promise<SandboxOutcome>) | undefined {
    if (call.agent !== undefined && !this.sandboxes.remotes.has(call.agent)) return undefined;
    return () => this.#storedOutcome(context, call);
  }

  step(context: SandboxedRun, name: string, state: unknown): unknown {
    const { work, questions } = this.#counterpartOf(context);
    const [, stored] = [...work.records].findLast(([key]) => key.split("@", 1)[0] === `step:${name}`) ?? [];
    if (stored === undefined) throw this.stop(context, this.#differ({ after: { tool: name, args: undefined } }));
    const result = codec.decode(stored as Encoded<object | undefined>);
    const overwritten = work.records.get(overwrittenKey(name));
    if (overwritten !== undefined && overwritten !== digestOfOverwritten(state as StepState, result))
      throw this.stop(
        context,
        `The step "${name}" rewrites what has changed, and only a \`derived\` step may run here.`,
      );
    for (const question of questions)
      if (question.call === STEP_CALL_PREFIX + name) this.#questions.asked.add(question);
    return result;
  }

  protected modelFor(context: SandboxedRun, key: string, { model, request }: ModelQuestion): Model {
    const past = this.#counterpartOf(context);
    this.#steer(context.run, key);
    const call = past.modelCalls.get(key);
    const isInherited = !call && recordOf(past, key) !== undefined;
    if (!this.#reusesReplies && !isInherited && !wasCancelled(past)) {
      for (const tool of request.tools) if (isHosted(tool)) this.#hosted.add(tool.name);
      return model;
    }
    const reply = this.recorded<Reply>(context, key);
    if (isInherited) this.inheritedUsage = addUsage(this.inheritedUsage, FREE_CALL);
    const { id = model.id, usage = NO_USAGE } = call ?? {};
    const billed = usage.unreportedCalls ? undefined : { ...usage, billing: { costUsd: usage.costUsd } };
    return { id, generate: async () => ({ ...reply, usage: billed }) };
  }

  protected async answer(run: Run): Promise<boolean> {
    const unasked = this.#questions.findNew(run.pending);
    if (unasked) {
      const before = this.#questions.nearest(unasked.kind);
      this.#differ({ before: before && toMadeCall(before), after: toMadeCall(unasked) });
    }
    const first = unasked ? undefined : this.#questions.take(run.pending);
    if (!first) return false;
    if (this.#catchUpSession) await this.parts.supervisor.sessions.written();
    await this.#catchUpSession?.(first.at);
    return this.give(run, first.item, first.value);
  }

  #differ(change: CallChange): string {
    const tool = change.after?.tool ?? "";
    if (this.#hosted.has(tool)) this.problem ??= `It calls "${tool}", whose results only its provider has.`;
    if (!this.problem) this.change = change;
    this.problem ??= "A call has changed.";
    return this.problem;
  }

  /** A question has the real values, which a report that goes to a log should not. */
  async #masked(change: CallChange): Promise<CallChange> {
    const { state } = this.#root;
    const session = takesTurns(state.created) ? (await this.#logs.around(state, 0)).session : undefined;
    const runs = [...treeOf(this.#root).map((past) => past.state), ...this.#states.values()];
    return vaultOf(runs, session?.vault).mask(change);
  }

  #noteGap(reason: string, code: ErrorCode = "CANCELLED"): TroupeError {
    this.gap ??= reason;
    return new TroupeError(code, reason);
  }

  #counterpartOf(context: SandboxedRun): Counterpart {
    const past = this.#counterparts.of(context.run.id);
    if (!past) throw this.stop(context, this.#differ({ after: startOf(context.run) }));
    return past;
  }

  #steer(run: RunState, key?: string): void {
    const { work } = this.#counterparts.of(run.id) as Counterpart;
    this.steer(run, work.steers.slice(0, steersBy(work, key)));
  }

  async #storedOutcome(context: SandboxedRun, given: SandboxCall): Promise<SandboxOutcome> {
    const { agent, input, parent } = context.run.created;
    // The one step that stands for a remote child is a call of its parent's.
    const caller = parent && this.sandboxes.remotes.has(agent) ? this.#counterparts.of(parent.id) : undefined;
    const {
      call,
      name: tool,
      args,
      shown = args,
    } = caller ? { ...given, call: parent?.key ?? "", args: input } : given;
    const { queue } = caller ?? this.#counterpartOf(context);
    const take = (form: Encoded): PastCall | undefined => queue.take(printOf({ tool, args: codec.decode(form) }));
    const match = take(args) ?? take(shown) ?? queue.take(printOfPlace(call));
    if (!match) {
      const before = queue.nearest(tool);
      const after = { tool, args: codec.decode(shown) };
      throw this.stop(context, this.#differ({ before: before && toMadeCall(before), after }));
    }
    const asker = caller ? this.#states.get(parent?.id ?? "") : context.run;
    if (given.isTask && asker?.hasChildren) this.#checkChildren(context, asker, tool);
    await queue.awaitEnd(match);
    return match.outcome ?? { type: "error", error: this.#noteGap(`"${tool}" has no stored result.`) };
  }

  /** A task's or a step's inputs are not in its call. Its stored result holds only while the answers before it do. */
  #checkChildren(context: SandboxedRun, parent: RunState, task: string): void {
    for (const { id, agent, status } of parent.family.children.values()) {
      const past = status === "ended" && !this.#compared.has(id) && this.#counterparts.of(id);
      if (!past || wasCancelled(past)) continue;
      if (fingerprintOf(past.state.output) !== fingerprintOf(this.#states.get(id)?.output))
        throw this.stop(context, `"${agent}" now answers differently, so what "${task}" would do is not known.`);
      this.#compared.add(id);
    }
  }

  /** The first call, question or child of the stored run that the new one has done without. */
  #firstDropped(): MadeCall | undefined {
    for (const past of this.#counterparts.all.filter((each) => !wasCancelled(each))) {
      const isDropped = (each: PastQuestion): boolean =>
        !this.#questions.asked.has(each) && each.kind !== "timer" && !!each.answer;
      const child = [...past.unpaired.values()].find((each) => !wasCancelled(each));
      const dropped = past.queue.next ?? past.questions.find(isDropped) ?? (child && startOf(child.state));
      if (dropped) return dropped;
    }
    return undefined;
  }
}
