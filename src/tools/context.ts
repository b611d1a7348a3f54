import { createHash } from "node:crypto";
import { LazySignal, Trial } from "../../actors/attempt.ts";
import { runNested } from "../../actors/nested.ts";
import type { Run } from "../../actors/run.ts";
import type { RunContext } from "../../actors/run-context.ts";
import type { Seat } from "../../actors/seat.ts";
import { TroupeError } from "../../machines/error.ts";
import type { Message } from "../models/model.ts";
import type { Settings } from "../settings.ts";
import type { HealthMonitor } from "./health.ts";
import type { ResultCache } from "./result-cache.ts";
import type { ToolContext, ToolHooks } from "./tool.ts";

/** What a call needs to know of the run that makes it. */
export interface CallSetting {
  readonly agent: { readonly name: string; readonly hooks?: ToolHooks | undefined };
  readonly settings: Settings;
  readonly toolServices: { readonly health: HealthMonitor; readonly results: ResultCache };
  readonly runId: string;
  readonly input: unknown;
  /** A guard has yet to pass the run's answer, so neither it nor its children may show their text. */
  readonly quiet: boolean;
  /** The conversation before the present turn, where there is one. */
  conversation?(): readonly Message[];
  readonly userId: string | undefined;
  readonly scopes: readonly string[];
  readonly metadata: Readonly<Record<string, unknown>>;
  readonly dependencies: Readonly<Record<string, unknown>>;
}

/** The key is worked out only if it is read, by a getter that is shared as the signal's is. */
class LazyFields extends LazySignal {
  static readonly #KEY: PropertyDescriptor = {
    enumerable: true,
    // Hashed, so that it is safe in a header whatever id the caller chose for the run.
    get(this: LazyFields): string {
      const firstRun = this.#run.calls.get(this.#call)?.firstRun ?? this.#run.id;
      return createHash("sha256").update(`${this.#call}\n${firstRun}`).digest("hex").slice(0, 32);
    },
  };

  declare readonly idempotencyKey: string;
  readonly #run: RunContext["run"];
  readonly #call: string;

  constructor(context: RunContext, call: string, abortable: { readonly signal: AbortSignal }) {
    super(abortable);
    this.#run = context.run;
    this.#call = call;
    Object.defineProperty(this, "idempotencyKey", LazyFields.#KEY);
  }
}

export function toolContext(
  { runId, userId, metadata, dependencies, quiet }: CallSetting,
  context: RunContext,
  call: string,
  abortable: { readonly signal: AbortSignal },
  userInput: unknown,
  seat?: Seat,
): ToolContext<unknown> {
  const fields: Omit<ToolContext<unknown>, keyof LazyFields> = {
    runId,
    userId,
    metadata,
    dependencies,
    userInput,
    async run<Output>(agent: { readonly name: string } | string, input: unknown) {
      if (!(abortable instanceof Trial))
        throw new TroupeError("INVALID_OPTION", "Only `execute` and `reconcile` can start a run.");
      const name = typeof agent === "string" ? agent : agent.name;
      context.host.executor.check(name);
      return runNested(
        context,
        call,
        abortable,
        { agent: name, input, options: childOptions({ quiet }) },
        seat,
      ) as Promise<Run<Output>>;
    },
    progress(progress) {
      const state = context.run.calls.get(call);
      if (state?.stage.name === "running")
        context.emit({ ...progress, type: "tool.progress", callId: call, tool: state.tool });
    },
  };
  return Object.assign(new LazyFields(context, call, abortable), fields);
}

/** What a guard may yet refuse must not get out through a child's text. */
export function childOptions(
  { quiet }: Pick<CallSetting, "quiet">,
  conversation?: readonly Message[],
): object | undefined {
  return quiet || conversation ? { quiet, conversation } : undefined;
}
