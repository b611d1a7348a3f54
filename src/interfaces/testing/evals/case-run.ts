import {
  addUsage,
  type Encoded,
  isSettledByRuntime,
  NO_USAGE,
  type Pending,
  type PendingKind,
  type Run,
  type RunState,
  type SandboxCall,
  type SandboxedRun,
  type SandboxOutcome,
  type Usage,
} from "../../../../actors/index.ts";
import { messageOf } from "../../../../machines/error.ts";
import { codec } from "../../../base/codec.ts";
import type { Model } from "../../../models/model.ts";
import { hasPrice } from "../../../models/prices.ts";
import { replyKey } from "../../../pipeline/conversation.ts";
import { newRunId } from "../../../runtime/executor/creation.ts";
import type { RunOptions } from "../../../runtime/executor/run-options.ts";
import { Runtime } from "../../../runtime/runtime.ts";
import { type MadeCall, printOf } from "./calls.ts";
import { IsolatedRun, isHosted, type ModelQuestion } from "./isolated-run.ts";
import type { Sandboxes } from "./sandboxes.ts";
import type { Spending } from "./spending.ts";

/** By name: a function of the call's arguments, or the result itself. */
// biome-ignore lint/suspicious/noExplicitAny: a stand-in takes its arguments apart without having to type them.
export type StandIns = Readonly<Record<string, ((args: any) => unknown) | string | number | boolean | object | null>>;

/** With no `args`, it is for any. */
export interface KnownCall {
  readonly tool: string;
  readonly args?: unknown;
  readonly result?: unknown;
  readonly error?: string;
  /** Its `once` key was taken before the case began, so nobody is asked about it. */
  readonly wasDone?: boolean;
}

/** A steering message that comes while the model writes its nth reply, or with 0 before it is asked. */
export interface KnownSteer {
  readonly reply: number;
  readonly text: string;
}

/** What `resume` takes. For a signal it is `{ data }`, or `{}` for one that does not come in time. */
export interface KnownAnswer {
  readonly kind: PendingKind;
  readonly tool: string;
  readonly answer: unknown;
}

export interface EvalCase
  extends Pick<RunOptions, "tenantId" | "userId" | "scopes" | "metadata" | "history" | "attachments"> {
  readonly input: unknown;
  readonly expected?: unknown;
  /** In place of the evaluation's stand-ins of the same names. */
  readonly tools?: StandIns;
  /** Stand-ins for exactly these calls, each used once, before any in `tools`. */
  readonly calls?: readonly KnownCall[];
  /** Answers and signals, each given once. Of those that the run waits for, the first goes first. */
  readonly answers?: readonly KnownAnswer[];
  /** In the order in which they come. */
  readonly steering?: readonly KnownSteer[];
  /** False rejects each approval that `answers` does not have. */
  readonly approve?: boolean;
}

/** What all the runs of an evaluation share. */
export interface CaseSetting {
  readonly tools?: StandIns | undefined;
  readonly spending: Spending;
  setup?(runtime: Runtime): unknown;
}

function missing(name: string): string {
  return `"${name}" has no stand-in, so it was not run. Give it one in \`tools\`.`;
}

/** One run of a case, in which only reads and stand-ins run. */
export class CaseRun extends IsolatedRun {
  readonly calls: MadeCall[] = [];
  /** It was stopped for the evaluation's budget, which says nothing of the agent. */
  isOverBudget = false;
  readonly #id = newRunId();
  readonly #case: EvalCase;
  readonly #setting: CaseSetting;
  readonly #known: KnownCall[];
  readonly #answers: KnownAnswer[];
  readonly #standIns: ReadonlyMap<string, unknown>;
  /** By `once` key: what a later call with that key is given. */
  readonly #done = new Map<string, Promise<SandboxOutcome>>();
  /** By run, as last counted. */
  readonly #used = new Map<string, Usage>();

  constructor(sandboxes: Sandboxes, given: EvalCase, setting: CaseSetting) {
    super(sandboxes);
    this.#case = given;
    this.#setting = setting;
    this.#known = [...(given.calls ?? [])];
    this.#answers = [...(given.answers ?? [])];
    this.#standIns = new Map(Object.entries({ ...setting.tools, ...given.tools }));
  }

  override async run(): Promise<Run> {
    const run = await super.run();
    const { own: _, ...usage } = run.usage;
    const counted = [...this.#used.values()].reduce((sum, each) => addUsage(sum, each), NO_USAGE);
    this.#setting.spending.count(counted, usage);
    return run;
  }

  protected async start(): Promise<Run> {
    const { input, expected, tools, calls, answers, steering, approve, ...options } = this.#case;
    const runtime = new Runtime(this.parts);
    await this.#setting.setup?.(runtime);
    return runtime.run(this.sandboxes.agent.name, input, { ...options, id: this.#id });
  }

  onWalk(run: RunState): void {
    this.#steerUpTo(run, (reply) => reply === 0);
  }

  wasDone(_run: RunState, once: string, call?: Pick<SandboxCall, "name" | "args">): boolean {
    const known = call && this.#known[this.#indexOf({ tool: call.name, args: codec.decode(call.args) })];
    return this.#done.has(once) || known?.wasDone === true;
  }

  standInFor(context: SandboxedRun, given: SandboxCall): (() => Promise<SandboxOutcome>) | undefined {
    const { call, name, effect, once, isTask, agent } = given;
    const earlier = once === undefined ? undefined : this.#done.get(once);
    if (earlier) return () => earlier;
    const { created, calls, family } = context.run;
    const isRemote = this.sandboxes.remotes.has(agent ?? created.agent);
    // A fan-out's items share their task's stand-in. Other tasks, and steps, have no arguments of their own.
    const tool = agent ?? (isTask && !created.isWorkflow ? name.replace(/\[\d+\]$/, "") : name);
    const args = codec.decode(isTask && tool === name ? created.input : given.args);
    const isNew = agent === undefined ? !calls.get(call)?.attempts : !family.children.has(call);
    if (isNew) this.calls.push({ tool, args });
    if (agent !== undefined && !isRemote) return undefined;

    const stored: Encoded = isRemote && isTask ? created.input : given.args;
    const standIn = this.#takeStandIn({ tool: name, args: codec.decode(stored) }, { tool, args });
    if (!standIn && (effect !== "read" || isRemote)) throw this.stop(context, missing(tool));
    if (!standIn || once === undefined) return standIn;
    const outcome = standIn();
    const repeat = outcome.then((first) => {
      if (first.type === "error") this.#done.delete(once);
      return first.type === "error" ? first : { ...first, earlier: { isTold: true, args: given.args } };
    });
    this.#done.set(once, repeat);
    return () => outcome;
  }

  step(context: SandboxedRun, name: string, state: unknown): unknown {
    if (!this.#standIns.has(name)) throw this.stop(context, missing(name));
    return this.#resultOf(name, state);
  }

  protected modelFor(context: SandboxedRun, key: string, { model, request }: ModelQuestion): Model {
    this.#steerUpTo(context.run, (reply) => key === replyKey(reply));
    const hosted = request.tools.find((tool) => isHosted(tool) && !this.#standIns.has(tool.name));
    if (hosted) throw this.stop(context, missing(hosted.name));

    const { spending } = this.#setting;
    const { id, usage } = context.run;
    spending.count(this.#used.get(id) ?? NO_USAGE, usage);
    this.#used.set(id, usage);
    const isUnpriced = spending.isInDollars && !hasPrice(model.id, this.sandboxes.settings.models[model.id]?.prices);
    const refusal = isUnpriced
      ? `The budget is in dollars, and model "${model.id}" has no known price. Give it one in \`settings.models\`.`
      : spending.refusal;
    this.isOverBudget ||= refusal !== undefined;
    if (refusal) throw this.stop(context, refusal);
    // The call counts at once, so that runs side by side cannot all take the last.
    const begun = addUsage(usage, { ...NO_USAGE, modelCalls: 1 });
    spending.count(usage, begun);
    this.#used.set(id, begun);
    return model;
  }

  protected async answer(run: Run): Promise<boolean> {
    for (const [index, { kind, tool, answer }] of this.#answers.entries()) {
      const item = run.pending.find((each) => each.kind === kind && each.tool === tool);
      if (!item) continue;
      this.#answers.splice(index, 1);
      if (kind === "external") this.calls.push({ tool, args: item.args });
      return this.give(run, item, answer);
    }
    for (const item of run.pending.filter((each) => !isSettledByRuntime(each))) {
      const answer = await this.#usualAnswer(item);
      if (answer) return this.give(run, item, answer);
    }
    return false;
  }

  async #usualAnswer({ kind, tool, args }: Pending): Promise<object | undefined> {
    if (kind === "approval") return { approve: this.#case.approve !== false };
    if (kind !== "external") return undefined;
    const outcome = await this.#takeStandIn({ tool, args }, { tool, args })?.();
    if (!outcome) this.problem ??= missing(tool);
    else this.calls.push({ tool, args });
    return outcome && (outcome.type === "result" ? { result: outcome.value } : { error: messageOf(outcome.error) });
  }

  /** `exact` is the call as a journal has it, and `named` as a stand-in in `tools` is given it. */
  #takeStandIn(exact: MadeCall, named: MadeCall): (() => Promise<SandboxOutcome>) | undefined {
    const index = this.#indexOf(exact);
    if (index >= 0) {
      const [{ result, error, wasDone }] = this.#known.splice(index, 1) as [KnownCall];
      if (error !== undefined) return async () => ({ type: "error", error });
      return async () => ({ type: "result", value: result, ...(wasDone && { earlier: { isTold: true } }) });
    }
    if (!this.#standIns.has(named.tool)) return undefined;
    return async () => {
      try {
        return { type: "result", value: await this.#resultOf(named.tool, named.args) };
      } catch (error) {
        return { type: "error", error };
      }
    };
  }

  #indexOf(call: MadeCall): number {
    const print = printOf(call);
    const index = this.#known.findIndex(({ tool, args }) => tool === call.tool && printOf({ tool, args }) === print);
    return index >= 0 ? index : this.#known.findIndex(({ tool, args }) => tool === call.tool && args === undefined);
  }

  #steerUpTo(run: RunState, isNow: (reply: number) => boolean): void {
    const { steering = [] } = this.#case;
    if (run.id !== this.#id) return;
    const due = steering.slice(0, steering.findLastIndex(({ reply }) => isNow(reply)) + 1);
    this.steer(
      run,
      due.map(({ text }) => text),
    );
  }

  #resultOf(name: string, args: unknown): unknown {
    const standIn = this.#standIns.get(name);
    return typeof standIn === "function" ? standIn(args) : standIn;
  }
}
