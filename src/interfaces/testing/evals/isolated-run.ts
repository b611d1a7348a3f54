import {
  isSettledByRuntime,
  type Pending,
  type Run,
  type RunState,
  type SandboxCall,
  type SandboxedRun,
  type SandboxOutcome,
} from "../../../../actors/index.ts";
import { TroupeError } from "../../../../machines/error.ts";
import type { Model, ModelRequest, ToolSpec } from "../../../models/model.ts";
import type { RuntimeParts } from "../../../runtime/assemble.ts";
import { TimeSkipper } from "../time/time-skipper.ts";
import type { ObservingSandbox, Sandboxes } from "./sandboxes.ts";

/** With time skipped, a workflow that sleeps in a loop would never end. */
const MAX_PAUSES = 10_000;

export interface ModelQuestion {
  readonly model: Model;
  readonly request: ModelRequest;
}

/** A provider runs such a tool within a request, where nothing can take its place. */
export function isHosted({ provider }: ToolSpec): boolean {
  return provider?.runsIt === true;
}

/** One run that is kept from the world, and seen through its pauses. */
export abstract class IsolatedRun implements ObservingSandbox {
  /** The first reason for which the run was stopped. A parent may outlive its child's failure, so it is kept here. */
  problem: string | undefined;
  protected readonly sandboxes: Sandboxes;
  protected parts!: RuntimeParts;
  readonly #time = new TimeSkipper();

  constructor(sandboxes: Sandboxes) {
    this.sandboxes = sandboxes;
  }

  abstract standInFor(context: SandboxedRun, call: SandboxCall): (() => Promise<SandboxOutcome>) | undefined;
  abstract wasDone(run: RunState, once: string, call?: Pick<SandboxCall, "name" | "args">): boolean;
  abstract step(context: SandboxedRun, name: string, state: unknown): unknown;
  /** Gives the run once it first ends or pauses. */
  protected abstract start(): Promise<Run>;
  /** Gives the model to ask. */
  protected abstract modelFor(context: SandboxedRun, key: string, question: ModelQuestion): Model;
  /** Moves a paused run on, if it can. Otherwise time is skipped. */
  protected abstract answer(run: Run): Promise<boolean>;

  /** A hosted tool is offered as a plain one, so that its calls come here. */
  screen<Question>(context: SandboxedRun, key: string, question: Question): Question {
    if (this.problem) throw this.stop(context, this.problem);
    const model = this.modelFor(context, key, question as ModelQuestion);
    const { request } = question as ModelQuestion;
    if (!request.tools.some(isHosted)) return { model, request } as Question;
    const tools = request.tools.map((tool) => (isHosted(tool) ? { ...tool, provider: undefined } : tool));
    return { model, request: { ...request, tools } } as Question;
  }

  async run(): Promise<Run> {
    this.parts = await this.sandboxes.open(this);
    try {
      let run = await this.start();
      for (let pauses = 0; run.status === "PAUSED" && !this.problem; pauses++) {
        if (pauses === MAX_PAUSES) this.problem = `It has paused ${MAX_PAUSES} times without ending.`;
        else if ((await this.answer(run)) || (await this.#time.skip(run, this.parts.supervisor)))
          run = await this.parts.router.wait({ id: run.id });
        else {
          const items = run.pending.map(({ kind, tool }) => `the ${kind} "${tool}"`).join(" and ");
          this.problem ??= `It waits for ${items}, and nothing here answers that.`;
        }
      }
      return run;
    } finally {
      await this.parts.drain(0);
      await this.parts.close();
    }
  }

  /** A wait whose answer has no `data` has timed out. */
  protected async give(run: Run, item: Pending, answer: unknown): Promise<boolean> {
    const { router, supervisor } = this.parts;
    if (!isSettledByRuntime(item)) await router.answer({ id: run.id }, { [item.id]: answer });
    else if ("data" in Object(answer)) await router.signal({ id: run.id }, item.tool, Object(answer).data);
    else return this.#time.skip({ ...run, pending: [item] }, supervisor);
    return true;
  }

  /** Gives a run those of its steering messages so far that it does not have yet. */
  protected steer(run: RunState, texts: readonly string[]): void {
    for (const text of texts.slice(run.steers.length))
      this.parts.supervisor.actorOf(run.id)?.journal.add({ type: "run.steered", text });
  }

  protected stop(context: SandboxedRun, problem: string): TroupeError {
    this.problem ??= problem;
    return context.fail(new TroupeError("TOOL_FAILED", this.problem));
  }
}
