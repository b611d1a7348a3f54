import {
  isSettledByRuntime,
  type Run,
  type Sandbox,
  type SandboxedRun,
  type SandboxOutcome,
} from "../../../../actors/index.ts";
import { messageOf } from "../../../../machines/error.ts";
import { codec } from "../../../base/codec.ts";
import type { Runnable } from "../../../base/runnable.ts";
import type { RunOptions } from "../../../runtime/executor/run-options.ts";
import type { Runtime } from "../../../runtime/runtime.ts";
import { IsolatedRun, type MadeCall } from "./isolated-run.ts";
import { printOf } from "./past-run.ts";

/** By name: a function of the call's arguments, or the result itself. */
export type StandIns = Readonly<Record<string, ((args: never) => unknown) | string | number | boolean | object | null>>;

export interface KnownCall extends MadeCall {
  readonly result?: unknown;
  readonly error?: string;
}

export interface EvalCase
  extends Pick<RunOptions, "tenantId" | "userId" | "scopes" | "metadata" | "history" | "attachments"> {
  readonly input: unknown;
  readonly expected?: unknown;
  /** In place of the evaluation's stand-ins of the same names. */
  readonly tools?: StandIns;
  /** Stand-ins for exactly these calls, each used once, before any in `tools`. */
  readonly calls?: readonly KnownCall[];
  /** False rejects each call that needs approval. */
  readonly approve?: boolean;
}

function missing(name: string): string {
  return `"${name}" has no stand-in, so it was not run. Give it one in \`tools\`.`;
}

/** One run of a case, in which only reads and stand-ins run. */
export class CaseRun extends IsolatedRun implements Sandbox {
  readonly calls: MadeCall[] = [];
  readonly #case: EvalCase;
  readonly #known: KnownCall[];
  readonly #standIns: ReadonlyMap<string, unknown>;

  constructor(given: EvalCase, standIns: StandIns | undefined) {
    super();
    this.#case = given;
    this.#known = [...(given.calls ?? [])];
    this.#standIns = new Map(Object.entries({ ...standIns, ...given.tools }));
  }

  run(agents: readonly [Runnable, ...Runnable[]], setup?: (runtime: Runtime) => unknown): Promise<Run> {
    const { input, expected, tools, calls, approve, ...options } = this.#case;
    return this.drive(this, agents, input, options, setup);
  }

  standInFor: Sandbox["standInFor"] = (context, { call, name, effect, args: stored, isTask }) => {
    const { created, calls } = context.run;
    // A fan-out's items share their task's stand-in. Other tasks, and steps, have no arguments of their own.
    const tool = isTask && !created.isWorkflow ? name.replace(/\[\d+\]$/, "") : name;
    const args = codec.decode(isTask && tool === name ? created.input : stored);
    if (!calls.get(call)?.attempts) this.calls.push({ tool, args });
    const print = printOf({ tool: name, args: codec.decode(stored) });
    const index = this.#known.findIndex((each) => printOf(each) === print);
    if (index >= 0) {
      const [{ result, error }] = this.#known.splice(index, 1) as [KnownCall];
      return async () => (error === undefined ? { type: "result", value: result } : { type: "error", error });
    }
    if (this.#standIns.has(tool)) return () => this.#outcomeOf(tool, args);
    if (effect !== "read") throw this.stop(context, missing(tool));
    return undefined;
  };

  step(context: SandboxedRun, name: string, state: unknown): unknown {
    if (!this.#standIns.has(name)) throw this.stop(context, missing(name));
    return this.#resultOf(name, state);
  }

  async modelFor<Model>(context: SandboxedRun, _key: string, model: Model, request: unknown): Promise<Model> {
    this.checkRequest(context, request);
    return model;
  }

  protected async answer({ id, pending }: Run, runtime: Runtime): Promise<boolean> {
    const item = pending.find((each) => !isSettledByRuntime(each));
    if (item?.kind === "approval")
      await runtime.resume(id, { [item.id]: this.#case.approve === false ? { approve: false } : { approve: true } });
    else if (item?.kind === "external" && this.#standIns.has(item.tool)) {
      this.calls.push({ tool: item.tool, args: item.args });
      const outcome = await this.#outcomeOf(item.tool, item.args);
      const answer = outcome.type === "result" ? { result: outcome.value } : { error: messageOf(outcome.error) };
      await runtime.resume(id, { [item.id]: answer });
    } else return false;
    return true;
  }

  #resultOf(name: string, args: unknown): unknown {
    const standIn = this.#standIns.get(name);
    return typeof standIn === "function" ? standIn(args) : standIn;
  }

  async #outcomeOf(name: string, args: unknown): Promise<SandboxOutcome> {
    try {
      return { type: "result", value: await this.#resultOf(name, args) };
    } catch (error) {
      return { type: "error", error };
    }
  }
}
