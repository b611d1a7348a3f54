import { z } from "zod";
import {
  EventQueue,
  type Listener,
  type Run,
  type RunEvent,
  type RunRef,
  type Started,
  type Supervisor,
  type UsageField,
  type Whose,
} from "../../actors/index.ts";
import { TroupeError } from "../../machines/error.ts";
import { rerunOf } from "../agents/graphs/rerun.ts";
import { reportOnTask, type TaskReport } from "../agents/graphs/slot.ts";
import { keyOf } from "../agents/program.ts";
import type { Runnable } from "../base/runnable.ts";
import type { Settings } from "../base/settings.ts";
import * as shapes from "../base/shapes.ts";
import { runId } from "../base/shapes.ts";
import { validate } from "../base/validate.ts";
import { KnowledgeBase } from "../features/knowledge/knowledge-base.ts";
import { type BaseOptions, baseNamed, basesOf, keptPerTenant } from "../features/knowledge/options.ts";
import { MemoryApi } from "../features/memory/api.ts";
import { SessionReader } from "../features/sessions/reader.ts";
import { conversationOf, refusedAnswersOf } from "../features/sessions/transcript.ts";
import type { Message } from "../models/model.ts";
import type { Answers } from "../tools/answers.ts";
import type { ToolHealth } from "../tools/health.ts";
import { assemble, type RuntimeOptions, type RuntimeParts } from "./assemble.ts";
import type { RunRequest } from "./executor/executor.ts";
import type { Router } from "./executor/router.ts";
import {
  answersSchema,
  eventOptionsSchema,
  type ForkOptions,
  forkOptionsSchema,
  type RerunOptions,
  type ResumeOptions,
  type RunOptions,
  rerunOptionsSchema,
  resumeOptionsSchema,
  runOptionsSchema,
  type SteerOptions,
  steeringSchema,
  steerOptionsSchema,
  type WaitOptions,
  waitOptionsSchema,
} from "./executor/run-options.ts";
import type { Forget, PruneOptions } from "./forgetting/forget.ts";
import type { Forgotten } from "./forgetting/purge.ts";
import {
  type ListOptions,
  listOptionsSchema,
  type SessionListOptions,
  sessionListSchema,
  type UsageOptions,
  usageOptionsSchema,
} from "./queries/options.ts";
import { listRuns, type RunPage, type RunSource } from "./queries/runs.ts";
import { listSessions, type SessionPage } from "./queries/sessions.ts";
import { reportUsage, type UsageRow } from "./queries/usage.ts";
import { type AgentInfo, describeAgent, firstVersions, isAgent, isRemote } from "./registry.ts";
import type { ScheduleInfo } from "./schedules/schedule.ts";

export type { RuntimeOptions };

export interface RunHandle<Output = unknown> {
  readonly id: string;
  /** The run, once it ends or pauses. */
  result(): Promise<Run<Output>>;
  events(options?: { after?: number }): AsyncIterableIterator<RunEvent<Output>>;
  steer(text: string, options?: SteerOptions): Promise<void>;
  cancel(): Promise<Run<Output>>;
}

const tenantSchema = z.strictObject({ tenantId: shapes.identifier.optional() });
const closeOptionsSchema = z.strictObject({ drainMs: shapes.durationMs.or(z.literal(0)).optional() });

/** Opens the store, and resolves once it has taken over the runs of its agents that have no live owner, and serves them. */
export async function createRuntime(options: RuntimeOptions = {}): Promise<Runtime> {
  return new Runtime(await assemble(options));
}

/** Every outcome is a `Run`. A caller's own mistake, or a store that fails, throws a `TroupeError`. */
export class Runtime {
  readonly settings: Settings;
  /** Reads the sessions in this runtime's store. */
  readonly sessions: SessionReader & {
    /** A user's sessions, last used first. */
    list(options?: SessionListOptions): Promise<SessionPage>;
  };
  /** What agents with `memory` remember. */
  readonly memory: MemoryApi;
  readonly #parts: RuntimeParts;
  readonly #router: Router;
  #described: readonly AgentInfo[] | undefined;
  #closing: Promise<void> | undefined;
  #closed = false;

  /** @internal */
  constructor(parts: RuntimeParts) {
    this.settings = parts.settings;
    this.sessions = Object.assign(new SessionReader(parts.supervisor.sessions, () => this.#checkOpen()), {
      list: async (options: SessionListOptions = {}) =>
        listSessions(validate(sessionListSchema, options, "INVALID_OPTION", "sessions.list"), this.#runSource()),
    });
    this.memory = new MemoryApi(parts.memory, parts.supervisor, () => this.#checkOpen());
    this.#parts = parts;
    this.#router = parts.router;
  }

  /** @internal For this package's own interfaces, which read journals. */
  static supervisorOf(runtime: Runtime): Supervisor {
    return runtime.#parts.supervisor;
  }

  /** Gives the run once it ends or pauses. */
  run<Input, Output>(
    agent: Runnable<Input, Output> | string,
    input: NoInfer<Input>,
    options?: RunOptions,
  ): Promise<Run<Output>> {
    // Not `async`, which would cost each waiting run a second promise and all that ties it to the first.
    try {
      return this.#start(agent, input, options).settled as Promise<Run<Output>>;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Resolves once the run is stored: from then on it survives this process. */
  async spawn<Input, Output>(
    agent: Runnable<Input, Output> | string,
    input: NoInfer<Input>,
    options?: RunOptions,
  ): Promise<RunHandle<Output>> {
    // A run may wait a year to start, and costs this process nothing meanwhile, unless it has options to see to.
    const isDetached = options?.startAt !== undefined && !options.signal && !options.onPending;
    const { id, stored, settled } = this.#start(agent, input, options, "maybe", isDetached);
    await stored();
    const handle: RunHandle = {
      id,
      // A run that paused may have been resumed since.
      result: async () =>
        isDetached || ((await settled).status === "PAUSED" && !this.#closed) ? this.wait(id) : settled,
      events: (from) => this.events(id, from),
      steer: (text, given) => this.steer(id, text, given),
      cancel: () => this.cancel(id),
    };
    return handle as RunHandle<Output>;
  }

  /** Starts a run and gives its events, of which the last is `run.settled`. The run goes on if the reader stops. */
  stream<Input, Output>(
    agent: Runnable<Input, Output> | string,
    input: NoInfer<Input>,
    options?: RunOptions,
  ): AsyncIterableIterator<RunEvent<Output>> {
    return this.#start(agent, input, options, "stream").events as AsyncIterableIterator<RunEvent<Output>>;
  }

  /** Answers some or all of a run's pending items, and gives the run once it ends or pauses again. */
  async resume(id: string, answers: Answers = {}, options: ResumeOptions = {}): Promise<Run> {
    this.#checkAccepting();
    validate(answersSchema, answers, "INVALID_ANSWER", "The answers must be an object, by pending id");
    const { by, wait = true } = validate(resumeOptionsSchema, options, "INVALID_OPTION", "resume");
    const run = this.#refTo(id);
    await this.#router.answer(run, answers, by);
    return wait ? this.#router.wait(run) : this.#router.get(run);
  }

  /** Gives the run once it ends or pauses, whichever process is running it. */
  async wait(id: string, options: WaitOptions = {}): Promise<Run> {
    return this.#router.wait(this.#refTo(id), validate(waitOptionsSchema, options, "INVALID_OPTION", "wait").until);
  }

  /** Gives the run as it is now. */
  async get(id: string): Promise<Run> {
    return this.#router.get(this.#refTo(id));
  }

  /** Gives the run once it is cancelled. One that has ended already is given as it is. */
  async cancel(id: string): Promise<Run> {
    return this.#router.cancel(this.#refTo(id));
  }

  /** Stores a message that the model reads after its current tool calls. Throws RUN_ENDED if it comes too late. */
  async steer(id: string, text: string, options: SteerOptions = {}): Promise<void> {
    validate(steeringSchema, text, "INVALID_OPTION", "The steering message");
    const { key } = validate(steerOptionsSchema, options, "INVALID_OPTION", "steer");
    return this.#router.steer(this.#refTo(id), text, key);
  }

  /** Stores a signal for whichever run of a tree receives that name, now or later. Throws UNKNOWN_RUN or RUN_ENDED. */
  async signal(id: string, name: string, data?: unknown, options: SteerOptions = {}): Promise<void> {
    validate(shapes.label, name, "INVALID_OPTION", "The signal's name");
    const { key } = validate(steerOptionsSchema, options, "INVALID_OPTION", "signal");
    return this.#router.signal(this.#refTo(id), name, data, key);
  }

  /** Starts a new run with the work of an old one up to some point, and gives it once it ends or pauses. */
  async fork(id: string, options: ForkOptions = {}): Promise<Run> {
    this.#checkAccepting();
    const origin = this.#refTo(id);
    const { wait, ...checked } = validate(forkOptionsSchema, options, "INVALID_OPTION", "fork");
    return this.#runOf(await this.#router.fork(origin, checked), wait);
  }

  /** What one task of a run's graph was given, and what it gave. */
  async inspectTask(id: string, task: string): Promise<TaskReport> {
    return reportOnTask(await this.#parts.supervisor.storedState(this.#checkId(id)), task);
  }

  /** Runs one task of a graph's run again, alone, from its stored inputs. Its result is the new run's output. */
  async rerunTask(id: string, task: string, options: RerunOptions = {}): Promise<Run> {
    this.#checkAccepting();
    const { wait, ...checked } = validate(rerunOptionsSchema, options, "INVALID_OPTION", "rerunTask");
    const origin = await this.#parts.supervisor.storedState(this.#checkId(id));
    const graph = this.#parts.agents.get(keyOf(this.#parts.supervisor.programs.of(origin.created, id)));
    const start = rerunOf(origin, task, graph, checked);
    return this.#runOf(this.#router.local.startWith(...start, checked), wait);
  }

  async #runOf({ id, stored, settled }: Started, wait = true): Promise<Run> {
    if (wait) return settled;
    await stored();
    return this.get(id);
  }

  /** A page of runs. `cursor` is absent on the last. A run that cannot be read is logged and left out. */
  async list(options: ListOptions = {}): Promise<RunPage> {
    return listRuns(validate(listOptionsSchema, options, "INVALID_OPTION", "list"), this.#runSource());
  }

  /** Tokens and cost, summed by the `by` fields. Each model call counts once, at the time when it was made. */
  async usage<Field extends UsageField = never>(options: UsageOptions<Field> = {}): Promise<UsageRow<Field>[]> {
    const { store, log } = this.#runSource().supervisor;
    return reportUsage(validate(usageOptionsSchema, options, "INVALID_OPTION", "usage"), store, log);
  }

  /** A run's stored events after the one with id `after`, then its live ones, up to its latest `run.settled`. */
  events(id: string, options: { after?: number } = {}): AsyncIterableIterator<RunEvent> {
    const run = this.#refTo(id);
    const queue = new EventQueue();
    this.#router.events(run, validate(eventOptionsSchema, options, "INVALID_OPTION", "events").after, queue);
    return queue;
  }

  /** Deletes a run, a session, or everything about a user or a tenant. */
  get forget(): Pick<Forget, "run" | "session" | "user" | "tenant"> {
    this.#checkOpen();
    return this.#parts.forget;
  }

  /** Deletes the runs that ended more than `olderThanMs` ago. */
  async prune(options?: PruneOptions): Promise<Forgotten> {
    this.#checkOpen();
    return this.#parts.forget.old(options);
  }

  /** A knowledge base, to add to and search. Given by name, it has the embedder that this runtime's agents give it. */
  knowledge(base: string | BaseOptions, options: Pick<Whose, "tenantId"> = {}): KnowledgeBase {
    const whose = validate(tenantSchema, options, "INVALID_OPTION", "knowledge");
    const known = basesOf([...this.#parts.agents.values()].filter(isAgent));
    const named = typeof base === "string" ? baseNamed(base, known) : base;
    return new KnowledgeBase(whose.tenantId === undefined ? named : keptPerTenant(named, known), whose, () => {
      this.#checkOpen();
      return this.#parts;
    });
  }

  /** A run's conversation so far, as a session would keep it. That of an INVALID_OUTPUT run ends with the refused answers. */
  async messages(id: string): Promise<Message[]> {
    const { supervisor } = this.#parts;
    const state = await supervisor.storedState(this.#checkId(id));
    if (state.error?.code !== "INVALID_OUTPUT") return conversationOf(state);
    return [...conversationOf(state), ...refusedAnswersOf(state, (await supervisor.rejections.read(id, 0)).entries)];
  }

  /** The agents that this runtime can run, sub-agents included. */
  agents(): readonly AgentInfo[] {
    const { agents, listed, supervisor } = this.#parts;
    this.#described ??= firstVersions(agents).map((agent) => describeAgent(agent, listed, supervisor));
    return this.#described;
  }

  /** This runtime's schedules, each with the time of its next tick. */
  schedules(): ScheduleInfo[] {
    this.#checkOpen();
    return this.#parts.tickers.map(({ info }) => info);
  }

  /** How many runs and tasks are at work in this process, how many could be, and how many wait. */
  load(): { running: number; slots: number; queued: number } {
    this.#checkOpen();
    const { scheduler, store } = this.#parts.supervisor;
    return { ...scheduler.load, queued: scheduler.load.queued + (store.sharedQueue?.ahead ?? 0) };
  }

  /** Whether it takes runs, and its store takes a write within two seconds. Never rejects. */
  async isReady(): Promise<boolean> {
    return !this.#closing && (await this.#parts.supervisor.lease.confirm()) && !this.#closing;
  }

  /** What the latest checks say of each tool that has a `health` function. */
  toolHealth(): ToolHealth[] {
    this.#checkOpen();
    return this.#parts.health.report();
  }

  /** Hears every event of this process. A listener that throws is logged, and harms nothing. */
  on(listener: Listener): () => void {
    validate(shapes.fn, listener, "INVALID_OPTION", "The listener");
    return this.#parts.supervisor.bus.on(listener);
  }

  /**
   * Lets runs go on for up to `drainMs`, and writes under way for up to `closeTimeoutMs`. Hands the rest over to other
   * runtimes, and closes the store and the transport. With a `drainMs` of 0 it waits for nothing.
   */
  close(options: { drainMs?: number } = {}): Promise<void> {
    const { drainMs = this.settings.drainMs } = validate(closeOptionsSchema, options, "INVALID_OPTION", "close");
    this.#closing ??= this.#close(drainMs);
    return this.#closing;
  }

  async #close(drainMs: number): Promise<void> {
    await this.#parts.drain(drainMs);
    this.#closed = true;
    await this.#parts.close();
  }

  #start(
    agent: Runnable | string,
    input: unknown,
    options: RunOptions | undefined,
    reading?: RunRequest["reading"],
    isDetached?: boolean,
  ): Started {
    this.#checkAccepting();
    const name = nameOf(agent, this.#parts.agents);
    const version = typeof agent === "string" ? undefined : (agent?.version ?? null);
    if (options === undefined) return this.#router.start({ agent: name, version, input, reading });

    const checked = validate(runOptionsSchema, options, "INVALID_OPTION", "Run options");
    return this.#router.start({ ...checked, agent: name, version, input, reading, isDetached });
  }

  #runSource(): RunSource {
    this.#checkOpen();
    return { supervisor: this.#parts.supervisor, executor: this.#router.local };
  }

  #refTo(id: string): RunRef {
    return { id: this.#checkId(id) };
  }

  #checkId(id: string): string {
    this.#checkOpen();
    return validate(runId, id, "INVALID_OPTION", "The run's id");
  }

  #checkAccepting(): void {
    if (this.#closing) throw new TroupeError("RUNTIME_CLOSED", "This runtime has been closed. Create another.");
  }

  #checkOpen(): void {
    if (this.#closed) this.#checkAccepting();
  }
}

/** The name of an agent that a caller means, which must not be a stranger with the name of a registered one. */
function nameOf(agent: Runnable | string, named: ReadonlyMap<string, Runnable>): string {
  if (typeof agent === "string") return agent;
  const known =
    (agent && (named.get(keyOf(agent)) ?? [...named.values()].find(({ name }) => name === agent.name))) ?? agent;
  if (known === agent || (isRemote(known) && isRemote(agent))) return agent?.name;
  throw new TroupeError(
    "UNKNOWN_AGENT",
    `This runtime has another agent named "${agent.name}". Pass the one that it was given.`,
  );
}
