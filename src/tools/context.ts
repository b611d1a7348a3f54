import { z } from "zod";
import {
  type Attempt,
  type CallResult,
  Coroutine,
  idempotencyKeyOf,
  type NestedRequest,
  type RunContext,
  type RunState,
  runNested,
  type Seat,
  spawnNested,
  type ToolProgress,
  Trial,
} from "../../actors/index.ts";
import type { Effect } from "../../machines/call.ts";
import { TroupeError } from "../../machines/error.ts";
import type { Runnable } from "../base/runnable.ts";
import type { Settings } from "../base/settings.ts";
import * as shapes from "../base/shapes.ts";
import { validate } from "../base/validate.ts";
import type { Message } from "../models/model.ts";
import type { Namespace } from "./changes.ts";
import { StateDraft } from "./draft.ts";
import type { HealthMonitor } from "./health.ts";
import type { ResultCache } from "./result-cache.ts";
import type { Tool, ToolContext, ToolHooks } from "./tool.ts";
import { checkName, signalFor, timerFor } from "./waiting.ts";

/** The hooks of a run's middleware that wrap its tool calls, and what people say to it meanwhile. */
export interface ToolMiddleware {
  /** Gives a value of the conversation as the world outside is to have it: a tool, a child or the caller. */
  reveal?<Value>(value: Value): Value;
  /** Sees what a person has filled in for a call, or the arguments that they have given to `editedTool`. */
  answer?(question: string, given: unknown, editedTool?: string): Promise<unknown>;
  progress?(progress: ToolProgress): ToolProgress;
  /** Sees each result or error before it is journaled. The call has happened, so this must not throw. */
  outcome?(
    call: { id: string; name: string; tool: Tool | undefined; args: unknown },
    outcome: Attempt,
  ): Promise<Attempt>;
  /** May throw to end the run, now that no call is under way. */
  afterCalls?(): void;
  /** What the run's children start with. */
  forChildren?(): { readonly withholdsText: boolean; readonly heritage: unknown };
  /** The steering messages that a model may read: those that `checkSteers` has been through. */
  steers?(): readonly string[];
  checkSteers?(): Promise<void>;
}

export function steersOf({ middleware }: Pick<CallSetting, "middleware">, run: RunState): readonly string[] {
  return middleware.steers?.() ?? run.steers;
}

export function hasUncheckedSteers(setting: Pick<CallSetting, "middleware">, run: RunState): boolean {
  return steersOf(setting, run).length < run.steers.length;
}

/** What a call needs to know of the run that makes it. */
export interface CallSetting {
  readonly agent: Pick<Runnable, "name" | "version"> & { readonly hooks?: ToolHooks | undefined };
  readonly settings: Settings;
  readonly services: { readonly tools: { readonly health: HealthMonitor; readonly results: ResultCache } };
  readonly runId: string;
  readonly input: unknown;
  /** A guard has yet to pass the run's answer, so neither it nor its children may show their text. */
  readonly withholdsText: boolean;
  readonly middleware: ToolMiddleware;
  readonly options: { readonly heritage?: unknown };
  /** The conversation before the present turn, where there is one. */
  conversation?(): readonly Message[];
  readonly tenantId: string | undefined;
  readonly userId: string | undefined;
  readonly scopes: readonly string[];
  readonly metadata: Readonly<Record<string, unknown>>;
  readonly dependencies: Readonly<Record<string, unknown>>;
}

const TARGET = Symbol("target");

const LAZY: readonly (string | symbol)[] = ["signal", "idempotencyKey", "state", "metadata"];

function isInherited(fields: LazyFields, key: string | symbol): boolean {
  return LAZY.includes(key) && !Object.hasOwn(fields, key);
}

function asOwn(fields: LazyFields, key: string | symbol): PropertyDescriptor {
  return { get: () => Reflect.get(LazyFields.prototype, key, fields), enumerable: true, configurable: true };
}

/** Shows a context's getters as its own properties, so that it can be spread. Defining them on each would cost more. */
const SPREADABLE: ProxyHandler<LazyFields> = {
  get: (fields, key) => (key === TARGET ? fields : Reflect.get(fields, key)),
  ownKeys: (fields) => [...new Set([...Reflect.ownKeys(fields), ...LAZY])],
  getOwnPropertyDescriptor: (fields, key) =>
    isInherited(fields, key) ? asOwn(fields, key) : Reflect.getOwnPropertyDescriptor(fields, key),
  // A frozen object's proxy may show only what the object has.
  preventExtensions(fields) {
    for (const key of LAZY) if (isInherited(fields, key)) Object.defineProperty(fields, key, asOwn(fields, key));
    return Reflect.preventExtensions(fields);
  },
};

/** The signal, the key and the copies are made only if they are read. */
class LazyFields {
  readonly #context: RunContext;
  readonly #setting: CallSetting;
  #drafts: Map<Namespace, StateDraft> | undefined;
  #mayChange = false;
  readonly #call: string;
  readonly #abortable: { readonly signal: AbortSignal };

  constructor(context: RunContext, call: string, abortable: { readonly signal: AbortSignal }, setting: CallSetting) {
    this.#context = context;
    this.#call = call;
    this.#abortable = abortable;
    this.#setting = setting;
  }

  get signal(): AbortSignal {
    return this.#abortable.signal;
  }

  get idempotencyKey(): string {
    return this.#trial?.subject?.idempotencyKey ?? idempotencyKeyOf(this.#context.run, this.#call);
  }

  get state(): Record<string, unknown> {
    return this.#open("state");
  }

  get metadata(): Record<string, unknown> {
    return this.#open("metadata");
  }

  get #trial(): Trial | undefined {
    return this.#abortable instanceof Trial ? this.#abortable : undefined;
  }

  /** For built-in tools: the run and the call behind a context. */
  static callerOf<State = CallSetting>(given: ToolContext): { context: RunContext; call: string; setting: State } {
    const fields = fieldsOf(given) as LazyFields;
    return { context: fields.#context, call: fields.#call, setting: fields.#setting as State };
  }

  /** The attempt behind a context, if it is that of an idempotent call's `execute`. */
  static idempotentTrialOf(given: ToolContext): Trial | undefined {
    const fields = fieldsOf(given);
    if (!fields || fields.#trial?.subject) return undefined;
    return fields.#context.run.calls.get(fields.#call)?.open?.effect === "idempotent" ? fields.#trial : undefined;
  }

  static allowChanges(given: ToolContext): ToolContext {
    (fieldsOf(given) as LazyFields).#mayChange = true;
    return given;
  }

  static hasReadState(given: ToolContext): boolean {
    return (fieldsOf(given) as LazyFields).#drafts?.has("state") === true;
  }

  static withChanges(result: CallResult, given: ToolContext, maxBytes: number): CallResult {
    const fields = fieldsOf(given) as LazyFields;
    if (!fields.#drafts) return result;
    return [...fields.#drafts.values()].reduce((sum, draft) => draft.addTo(sum, fields.#call, maxBytes), result);
  }

  #open(namespace: Namespace): Record<string, unknown> {
    const draft = this.#drafts?.get(namespace) ?? new StateDraft(namespace, this.#setting.metadata, this.#context);
    this.#drafts = (this.#drafts ?? new Map()).set(namespace, draft);
    // A change that nothing would store must fail, not vanish.
    return this.#mayChange ? draft.values : Object.freeze(draft.values);
  }
}

/** Nothing, for a copy or a context of a user's own making. */
function fieldsOf(given: ToolContext | undefined): LazyFields | undefined {
  return (given as { readonly [TARGET]?: LazyFields } | undefined)?.[TARGET];
}

export const { allowChanges, callerOf, hasReadState, idempotentTrialOf, withChanges } = LazyFields;

// Those lead to the run, which a tool must not reach through `context.constructor`.
Reflect.deleteProperty(LazyFields.prototype, "constructor");

const childOptionsSchema = z.strictObject({ key: z.string().min(1).max(256).optional() });
const spawnOptionsSchema = childOptionsSchema.extend({ id: shapes.runId.optional() });

type Writable<Fields> = { -readonly [Key in keyof Fields]: Fields[Key] };

type Method = "run" | "spawn" | "sleep" | "receive";

export function nestedRequest(
  method: Method,
  agent: Pick<Runnable, "name" | "version"> | string,
  input: unknown,
  options: unknown,
): NestedRequest {
  const [name, version] = typeof agent === "string" ? [agent] : [agent.name, agent.version ?? null];
  const schema = method === "spawn" ? spawnOptionsSchema : childOptionsSchema;
  return { agent: name, version, input, ...validate(schema, options ?? {}, "INVALID_OPTION", `context.${method}`) };
}

function refusalOf(
  method: Method,
  trial: Trial,
  isOwnUser: boolean,
  effect: Effect | undefined,
): TroupeError | undefined {
  if (!isOwnUser)
    return new TroupeError(
      "FORBIDDEN",
      `A \`reconcile\` that looks into another user's call cannot use context.${method}.`,
    );
  if (method === "run" || method === "spawn") return undefined;
  if (trial.subject)
    return new TroupeError(
      "INVALID_OPTION",
      `A \`reconcile\` cannot use context.${method}. Give nothing, to ask a person.`,
    );
  if (effect !== "write") return undefined;
  return new TroupeError(
    "INVALID_OPTION",
    `"${trial.name}" is a write, so it cannot use context.${method}: a call that waits is made again from its start, and a write never is. ` +
      'Mark it "read" or "idempotent" if it is, or do the waiting in a workflow, between steps.',
  );
}

/** A caller who does not wait for it has no use for the refusal either, which must not end the process. */
function refused(error: TroupeError): Promise<never> {
  const refusal = Promise.reject(error);
  refusal.catch(() => {});
  return refusal;
}

export function toolContext(
  setting: CallSetting,
  context: RunContext,
  call: string,
  abortable: { readonly signal: AbortSignal },
  userInput: unknown,
  seat?: Seat,
): ToolContext<unknown> {
  const { dependencies, middleware } = setting;
  // A `reconcile` is shown the run that made the attempt.
  const { id: runId, created } = ((abortable instanceof Trial && abortable.subject) || context).run;
  const ask = <Result>(method: Method, begin: (coroutine: Coroutine) => Promise<unknown>): Promise<Result> => {
    if (!(abortable instanceof Trial))
      return refused(new TroupeError("INVALID_OPTION", `A hook or a check cannot use context.${method}.`));
    const refusal = refusalOf(
      method,
      abortable,
      created.userId === setting.userId,
      context.run.calls.get(call)?.open?.effect,
    );
    if (refusal) return refused(refusal);
    const coroutine = Coroutine.of(context, call, abortable);
    return coroutine.ask(() => begin(coroutine));
  };
  // One by one: `Object.assign` would take several times as long, in every call.
  const given = new LazyFields(context, call, abortable, setting) as LazyFields & Writable<ToolContext<unknown>>;
  given.runId = runId;
  given.tenantId = created.tenantId;
  given.userId = created.userId;
  given.sessionId = created.sessionId;
  given.scopes = created.scopes?.slice() ?? [];
  given.dependencies = dependencies;
  given.userInput = userInput;
  given.run = (agent, input, options) =>
    ask("run", (coroutine) =>
      runNested(coroutine, { ...nestedRequest("run", agent, input, options), options: childOptions(setting) }, seat),
    );
  given.spawn = (agent, input, options) =>
    ask("spawn", (coroutine) =>
      spawnNested(coroutine, nestedRequest("spawn", agent, input, options), idempotencyKeyOf(context.run, call)),
    );
  given.sleep = (name, until) =>
    ask("sleep", (coroutine) => coroutine.wait(timerFor(coroutine.reserve(checkName(name, "sleep")), until)));
  given.receive = (name: string, options?: unknown) =>
    ask<never>("receive", (coroutine) =>
      coroutine.wait(signalFor(checkName(name, "receive"), coroutine.count(`receive ${name}`), options)),
    );
  given.progress = (progress) => {
    const state = context.run.calls.get(call);
    if (state?.stage.name !== "running") return;
    const shown = middleware.progress?.(progress) ?? progress;
    context.emit({ ...shown, type: "tool.progress", callId: call, tool: state.tool });
  };
  return new Proxy<typeof given>(given, SPREADABLE);
}

/** What a guard may yet refuse must not get out through a child's text. */
export function childOptions(setting: CallSetting, conversation?: readonly Message[]): object | undefined {
  const own = setting.middleware.forChildren?.();
  const quiet = setting.withholdsText || own?.withholdsText === true;
  const heritage = own?.heritage ?? setting.options.heritage;
  return quiet || conversation || heritage ? { quiet, conversation, heritage } : undefined;
}
