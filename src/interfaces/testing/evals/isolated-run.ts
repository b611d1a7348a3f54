import type { Pending, Run, Sandbox, SandboxedRun, Supervisor } from "../../../../actors/index.ts";
import { TroupeError } from "../../../../machines/error.ts";
import { workflow } from "../../../agents/workflows/workflow.ts";
import type { Runnable } from "../../../base/runnable.ts";
import type { ModelRequest } from "../../../models/model.ts";
import { assemble } from "../../../runtime/assemble.ts";
import type { RunOptions } from "../../../runtime/executor/run-options.ts";
import { Runtime } from "../../../runtime/runtime.ts";
import { memoryStore } from "../../../stores/memory.ts";
import { TimeSkipper } from "../time/time-skipper.ts";

/** A call to a tool, a task or a step, or with a `kind` a question about one. */
export interface MadeCall {
  readonly tool: string;
  readonly args: unknown;
  readonly kind?: Pending["kind"];
}

/** With time skipped, a workflow that sleeps in a loop would never end. */
const MAX_PAUSES = 10_000;

/** A remote agent becomes one step of its name, which the sandbox sees like any other write. */
function localFor({ name }: Runnable): Runnable {
  return workflow({ name, run: (_input, context) => context.step(name, () => undefined) });
}

/** One run in a runtime and a store of its own, so that it shares no cache, memory or `once` key with any other. */
export abstract class IsolatedRun {
  /** The first reason for which the run was stopped. A parent may outlive its child's failure, so it is kept here. */
  problem: string | undefined;
  protected supervisor!: Supervisor;

  /** Moves a paused run on, if it can. Otherwise time is skipped. */
  protected abstract answer(run: Run, runtime: Runtime): Promise<boolean>;

  protected stop(context: SandboxedRun, problem: string): TroupeError {
    this.problem ??= problem;
    return context.fail(new TroupeError("TOOL_FAILED", this.problem));
  }

  /** A provider runs its own tools within a request, where nothing can take their place. */
  protected checkRequest(context: SandboxedRun, request: unknown): void {
    if (this.problem) throw this.stop(context, this.problem);
    const hosted = (request as ModelRequest).tools.find(({ provider }) => provider?.runsIt);
    if (hosted)
      throw this.stop(context, `The provider would run "${hosted.name}" itself. Give the agent a plain tool.`);
  }

  protected async drive(
    sandbox: Sandbox,
    agents: readonly [Runnable, ...Runnable[]],
    input: unknown,
    options: RunOptions,
    setup?: (runtime: Runtime) => unknown,
  ): Promise<Run> {
    const parts = await assemble({ agents, store: memoryStore() }, undefined, { sandbox, localFor });
    this.supervisor = parts.supervisor;
    const runtime = new Runtime(parts);
    try {
      await setup?.(runtime);
      const time = new TimeSkipper();
      let run = await runtime.run(agents[0].name, input, options);
      for (let pauses = 0; run.status === "PAUSED" && !this.problem; pauses++) {
        if (pauses === MAX_PAUSES) this.problem = `It has paused ${MAX_PAUSES} times without ending.`;
        else if ((await this.answer(run, runtime)) || (await time.skip(run, parts.supervisor)))
          run = await runtime.wait(run.id);
        else {
          const items = run.pending.map(({ kind, tool }) => `the ${kind} "${tool}"`).join(" and ");
          this.problem ??= `It waits for ${items || "a retry"}, and nothing here answers that.`;
        }
      }
      return run;
    } finally {
      await runtime.close({ drainMs: 0 });
    }
  }
}

/** Works on up to `concurrency` items at once, and takes each only when there is room. Results keep the items' order. */
export async function mapConcurrently<Item, Result>(
  items: Iterable<Item> | AsyncIterable<Item>,
  concurrency: number,
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  const numbered = (async function* () {
    let index = 0;
    for await (const item of items) yield [index++, item] as const;
  })();
  const worker = async (): Promise<void> => {
    for await (const [index, item] of numbered) results[index] = await work(item);
  };
  // Nothing is left running behind a failure.
  for (const end of await Promise.allSettled(Array.from({ length: concurrency }, worker)))
    if (end.status === "rejected") throw end.reason;
  return results;
}
