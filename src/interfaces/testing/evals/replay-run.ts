import {
  fingerprintOf,
  isSettledByRuntime,
  type RecordKey,
  type Run,
  type RunState,
  type Sandbox,
  type SandboxCall,
  type SandboxedRun,
  type SandboxOutcome,
  type StoreConnection,
} from "../../../../actors/index.ts";
import { codec } from "../../../base/codec.ts";
import type { Runnable } from "../../../base/runnable.ts";
import type { Model, Reply } from "../../../models/model.ts";
import { stepOptionsOf } from "../../../pipeline/state.ts";
import type { Runtime } from "../../../runtime/runtime.ts";
import type { Answer } from "../../../tools/answers.ts";
import { IsolatedRun, type MadeCall } from "./isolated-run.ts";
import { optionsOf, type PastRun, printOf, treeOf } from "./past-run.ts";
import { copySession } from "./past-session.ts";

/** The first call that differs. A side that made no such call is absent. */
export interface CallChange {
  readonly before?: MadeCall | undefined;
  readonly after?: MadeCall | undefined;
}

function shown({ tool, args, kind }: MadeCall): MadeCall {
  return { tool, args, ...(kind && { kind }) };
}

function startOf({ created }: RunState): MadeCall {
  return { tool: created.agent, args: codec.decode(created.input) };
}

function isEqual(a: unknown, b: unknown): boolean {
  return fingerprintOf(a) === fingerprintOf(b);
}

/** Puts one stored run to new code. It gives every call a stand-in, so none can run. */
export class ReplayRun extends IsolatedRun implements Sandbox {
  #change: CallChange | undefined;
  readonly #past: PastRun;
  readonly #reusesReplies: boolean;
  /** The stored run that each new one stands for. */
  readonly #counterparts = new Map<string, Promise<PastRun | undefined>>();
  readonly #taken = new Set<PastRun>();
  /** The children whose answers have been compared. */
  readonly #compared = new Set<string>();

  constructor(past: PastRun, reusesReplies: boolean) {
    super();
    this.#past = past;
    this.#taken.add(past);
    this.#reusesReplies = reusesReplies;
  }

  async run(
    agents: readonly [Runnable, ...Runnable[]],
    source: StoreConnection,
  ): Promise<{ run: Run; change: CallChange | undefined }> {
    const { id, created } = this.#past.state;
    const { model, sessionId } = created;
    const { answerOnly } = stepOptionsOf(created);
    const options = { ...optionsOf(this.#past.state), id, model, sessionId, answerOnly };
    const setup = (): Promise<void> => copySession(this.#past.state, source, this.supervisor.store);
    const run = await this.drive(this, agents, codec.decode(created.input), options, setup);
    if (run.status !== "SUCCEEDED" || this.problem) return { run, change: this.#change };
    const dropped = treeOf(this.#past)
      .flatMap(({ calls, answers }) => [...calls, ...answers])
      .find(({ isUsed, kind }) => !isUsed && kind !== "timer");
    const unasked = treeOf(this.#past).find((past) => past.modelCalls.size > 0 && !this.#taken.has(past));
    const before = dropped ? shown(dropped) : unasked && startOf(unasked.state);
    return { run, change: before && { before } };
  }

  standInFor(context: SandboxedRun, call: SandboxCall): () => Promise<SandboxOutcome> {
    return () => this.#storedOutcome(context, call);
  }

  step(context: SandboxedRun, name: string): never {
    throw this.stop(context, `It cannot be replayed: the pipeline step "${name}" is not derived, so it may not run.`);
  }

  async recorded<Value>(context: SandboxedRun, key: RecordKey<Value>): Promise<Value> {
    const value = (await this.#counterpartOf(context.run))?.state.records.get(key);
    if (value === undefined) throw this.stop(context, `It needs the record "${key}", which the stored run lacks.`);
    return value;
  }

  async modelFor<Given>(context: SandboxedRun, key: string, model: Given, request: unknown): Promise<Given> {
    // Children are paired in the order in which they begin.
    const past = await this.#counterpartOf(context.run);
    if (!past) throw this.stop(context, this.#differ({ after: startOf(context.run) }));
    if (!this.#reusesReplies) {
      this.checkRequest(context, request);
      return model;
    }
    const reply = await this.recorded<Reply>(context, key);
    const { id = (model as Model).id, usage } = past.modelCalls.get(key) ?? {};
    const billed = usage && !usage.unreportedCalls ? { ...usage, billing: { costUsd: usage.costUsd } } : undefined;
    return { id, generate: async () => ({ ...reply, usage: billed }) } satisfies Model as Given;
  }

  protected async answer({ id, pending }: Run, runtime: Runtime): Promise<boolean> {
    const unused = treeOf(this.#past).flatMap(({ answers }) => answers.filter(({ isUsed }) => !isUsed));
    // The earliest goes first, so that a race has the winner that it had.
    const [first] = pending
      .flatMap((item) => {
        const print = printOf(item);
        const past = unused.find((each) => each.print === print);
        return past ? { item, past } : [];
      })
      .sort((a, b) => a.past.at - b.past.at);
    if (!first) {
      const item = pending.find((each) => !isSettledByRuntime(each));
      const before = unused.find(({ kind }) => kind === item?.kind);
      if (item) this.#differ({ before: before && shown(before), after: shown(item) });
      return false;
    }
    const { item, past } = first;
    past.isUsed = true;
    if (!isSettledByRuntime(item)) await runtime.resume(id, { [item.id]: past.answer as Answer });
    else if ("data" in (past.answer as object))
      await runtime.signal(id, item.tool, (past.answer as { data: unknown }).data);
    else return false;
    return true;
  }

  #differ(change: CallChange): string {
    if (!this.problem) this.#change = change;
    this.problem ??= "A call has changed.";
    return this.problem;
  }

  async #storedOutcome(context: SandboxedRun, { name, args, isTask }: SandboxCall): Promise<SandboxOutcome> {
    const after = { tool: name, args: codec.decode(args) };
    const print = printOf(after);
    const calls = (await this.#counterpartOf(context.run))?.calls ?? [];
    if (isTask) await this.#checkChildren(context, name);
    const next = calls.find(({ isUsed }) => !isUsed);
    const due = calls.filter(({ isUsed, turn }) => !isUsed && turn === next?.turn);
    const match = due.find((each) => each.print === print);
    if (!match) {
      const before = due.find(({ tool }) => tool === name) ?? next;
      throw this.stop(context, this.#differ({ before: before && shown(before), after }));
    }
    match.isUsed = true;
    if (!match.outcome) throw this.stop(context, `It cannot be replayed: "${name}" has no stored result.`);
    return match.outcome;
  }

  /** A task's or a step's inputs are not in its call. Its stored result holds only while the answers before it do. */
  async #checkChildren(context: SandboxedRun, task: string): Promise<void> {
    for (const { id, agent, status } of [...context.run.family.children.values()]) {
      if (status !== "ended" || this.#compared.has(id)) continue;
      const state = await this.supervisor.storedState(id);
      const past = await this.#counterpartOf(state);
      if (!past || !isEqual(past.state.output, state.output))
        throw this.stop(context, `"${agent}" now answers differently, so what "${task}" would do is not known.`);
      this.#compared.add(id);
    }
  }

  #counterpartOf(run: RunState): Promise<PastRun | undefined> {
    const found = this.#counterparts.get(run.id) ?? this.#pair(run);
    this.#counterparts.set(run.id, found);
    return found;
  }

  /** A parent may word its request anew, so a child is known by its input where that is the same, or else by its place. */
  async #pair({ created: { parent, agent, input } }: RunState): Promise<PastRun | undefined> {
    if (!parent) return this.#past;
    const above = await this.#counterpartOf(await this.supervisor.storedState(parent.id));
    const free =
      above?.children.filter((child) => child.state.created.agent === agent && !this.#taken.has(child)) ?? [];
    const alike = free.filter(({ state }) => isEqual(state.created.input, input));
    const candidates = alike.length > 0 ? alike : free;
    const past = candidates.find(({ state }) => state.created.parent?.key === parent.key) ?? candidates[0];
    if (past) this.#taken.add(past);
    return past;
  }
}
