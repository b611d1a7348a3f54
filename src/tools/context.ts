import { z } from "zod";
import {
  type CallResult,
  idempotencyKeyOf,
  LazySignal,
  type Run,
  type RunContext,
  runNested,
  type Seat,
  type Subject,
  shownMessage,
  type ToolProgress,
  Trial,
} from "../../actors/index.ts";
import { TroupeError } from "../../machines/error.ts";
import type { Settings } from "../base/settings.ts";
import { validate } from "../base/validate.ts";
import type { MemoryService } from "../features/memory/service.ts";
import type { Guard } from "../features/safety/guard.ts";
import type { Heritage } from "../features/safety/vault.ts";
import type { Shelf } from "../features/sessions/changes.ts";
import { Draft } from "../features/sessions/draft.ts";
import type { Message } from "../models/model.ts";
import type { Collections } from "../search/collections.ts";
import type { HealthMonitor } from "./health.ts";
import type { ResultCache } from "./result-cache.ts";
import type { ToolContext, ToolHooks } from "./tool.ts";

/** What a call needs to know of the run that makes it. */
export interface CallSetting {
  readonly agent: { readonly name: string; readonly hooks?: ToolHooks | undefined };
  readonly settings: Settings;
  readonly toolServices: {
    readonly health: HealthMonitor;
    readonly results: ResultCache;
    readonly collections: Collections;
    readonly memory: MemoryService;
  };
  readonly runId: string;
  readonly input: unknown;
  /** A guard has yet to pass the run's answer, so neither it nor its children may show their text. */
  readonly quiet: boolean;
  readonly guard?: Guard | undefined;
  readonly options: { readonly heritage?: Heritage };
  /** The conversation before the present turn, where there is one. */
  conversation?(): readonly Message[];
  readonly userId: string | undefined;
  readonly scopes: readonly string[];
  readonly metadata: Readonly<Record<string, unknown>>;
  readonly dependencies: Readonly<Record<string, unknown>>;
}

/** The key and the copies are made only if they are read, by getters that are shared as the signal's is. */
class LazyFields extends LazySignal {
  static readonly #KEY: PropertyDescriptor = {
    enumerable: true,
    get(this: LazyFields): string {
      return this.#subject?.idempotencyKey ?? idempotencyKeyOf(this.#context.run, this.#call);
    },
  };

  static readonly #STATE: PropertyDescriptor = {
    enumerable: true,
    get(this: LazyFields): object {
      return this.#open("state");
    },
  };
  static readonly #METADATA: PropertyDescriptor = {
    enumerable: true,
    get(this: LazyFields): object {
      return this.#open("metadata");
    },
  };

  declare readonly idempotencyKey: string;
  declare readonly state: Record<string, unknown>;
  declare readonly metadata: Record<string, unknown>;
  readonly #context: RunContext;
  readonly #setting: CallSetting;
  #drafts: Map<Shelf, Draft> | undefined;
  #mayChange = false;
  readonly #call: string;
  readonly #subject: Subject | undefined;

  constructor(context: RunContext, call: string, abortable: { readonly signal: AbortSignal }, setting: CallSetting) {
    super(abortable);
    this.#call = call;
    this.#subject = abortable instanceof Trial ? abortable.subject : undefined;
    Object.defineProperty(this, "idempotencyKey", LazyFields.#KEY);
    this.#context = context;
    this.#setting = setting;
    Object.defineProperty(this, "state", LazyFields.#STATE);
    Object.defineProperty(this, "metadata", LazyFields.#METADATA);
  }

  /** For built-in tools: the run and the call behind a context. */
  static callerOf(given: ToolContext): { context: RunContext; call: string; setting: CallSetting } {
    const fields = given as unknown as LazyFields;
    return { context: fields.#context, call: fields.#call, setting: fields.#setting };
  }

  static allowChanges(given: ToolContext): ToolContext {
    if (#mayChange in given) given.#mayChange = true;
    return given;
  }

  static hasReadState(given: ToolContext): boolean {
    return #drafts in given && given.#drafts?.has("state") === true;
  }

  static withChanges(result: CallResult, given: ToolContext, maxBytes: number): CallResult {
    if (!(#drafts in given) || !given.#drafts) return result;
    return [...given.#drafts.values()].reduce((sum, draft) => draft.addTo(sum, given.#call, maxBytes), result);
  }

  #open(shelf: Shelf): object {
    const draft = this.#drafts?.get(shelf) ?? new Draft(shelf, this.#setting.metadata, this.#context);
    this.#drafts = (this.#drafts ?? new Map()).set(shelf, draft);
    // A change that nothing would store must fail, not vanish.
    return this.#mayChange ? draft.values : Object.freeze(draft.values);
  }
}

export const { allowChanges, callerOf, hasReadState, withChanges } = LazyFields;

const childOptionsSchema = z.strictObject({ key: z.string().min(1).max(256).optional() });

export function toolContext(
  setting: CallSetting,
  context: RunContext,
  call: string,
  abortable: { readonly signal: AbortSignal },
  userInput: unknown,
  seat?: Seat,
): ToolContext<unknown> {
  const { dependencies, guard } = setting;
  // A `reconcile` is shown the run that made the attempt.
  const { id: runId, created } = ((abortable instanceof Trial && abortable.subject) || context).run;
  const fields: Omit<ToolContext<unknown>, keyof LazyFields> = {
    runId,
    userId: created.userId,
    sessionId: created.sessionId,
    dependencies,
    userInput,
    run<Output>(agent: { readonly name: string } | string, input: unknown, options?: unknown) {
      const child = (async () => {
        if (!(abortable instanceof Trial))
          throw new TroupeError("INVALID_OPTION", "Only `execute` and `reconcile` can start a run.");
        if (created.userId !== setting.userId)
          throw new TroupeError("FORBIDDEN", "A `reconcile` that looks into another user's call cannot start a run.");
        const name = typeof agent === "string" ? agent : agent.name;
        const { key } = validate(childOptionsSchema, options ?? {}, "INVALID_OPTION", "context.run");
        context.host.executor.check(name);
        return runNested(context, call, abortable, { agent: name, input, key, options: childOptions(setting) }, seat);
      })();
      // A caller who does not wait for the child has no use for its failure either, which must not end the process.
      child.catch((error) =>
        context.log.debug({ runId, error: shownMessage(context.run, error) }, "context.run failed"),
      );
      return child as Promise<Run<Output>>;
    },
    progress(progress) {
      const state = context.run.calls.get(call);
      if (state?.stage.name === "running")
        context.emit({
          ...(guard ? shownProgress(progress, guard) : progress),
          type: "tool.progress",
          callId: call,
          tool: state.tool,
        });
    },
  };
  return Object.assign(new LazyFields(context, call, abortable, setting), fields);
}

/** Progress is told at once, with no time to ask a rule. */
function shownProgress({ message, done, total }: ToolProgress, { policies, vault }: Guard): ToolProgress {
  return { message: policies.result.length > 0 ? undefined : vault.mask(message), done, total };
}

/** Whether a guard has yet to pass what the run's children write. */
function silencesChildren({ quiet, guard }: CallSetting): boolean {
  return quiet || Boolean(guard?.guardsOutput || guard?.policies.result.length);
}

/** What a guard may yet refuse must not get out through a child's text. */
export function childOptions(setting: CallSetting, conversation?: readonly Message[]): object | undefined {
  const quiet = silencesChildren(setting);
  const heritage = setting.guard?.heritage ?? setting.options.heritage;
  return quiet || conversation || heritage ? { quiet, conversation, heritage } : undefined;
}
