import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { Inspect } from "../actors/actor.ts";
import type { Listener } from "../actors/bus.ts";
import type { RunEvent } from "../actors/events.ts";
import type { Log } from "../actors/log.ts";
import type { Run } from "../actors/run.ts";
import type { Store } from "../actors/store.ts";
import { Supervisor } from "../actors/supervisor.ts";
import { isTroupeError, messageOf, TroupeError } from "../machines/error.ts";
import { childCalls } from "./child-calls.ts";
import { codec } from "./codec.ts";
import { Executor, type RunRequest, type Started } from "./executor.ts";
import type { Graph } from "./graphs/graph.ts";
import { rerunOf } from "./graphs/rerun.ts";
import { reportOnTask, type TaskReport } from "./graphs/slot.ts";
import { defaultLogger, shieldLogger } from "./logger.ts";
import { isAgent, programsOf, register } from "./registry.ts";
import {
  eventOptionsSchema,
  type ForkOptions,
  forkOptionsSchema,
  type ListOptions,
  listOptionsSchema,
  type RerunOptions,
  type RunOptions,
  rerunOptionsSchema,
  runId,
  runOptionsSchema,
} from "./run-options.ts";
import type { Runnable } from "./runnable.ts";
import { resolveSettings, type Settings } from "./settings.ts";
import * as shapes from "./shapes.ts";
import { sqliteStore } from "./stores/sqlite/store.ts";
import type { Answers } from "./tools/answers.ts";
import { HealthMonitor, type ToolHealth } from "./tools/health.ts";
import { ToolServices } from "./tools/services.ts";
import { validate } from "./validate.ts";

export interface RuntimeOptions extends Partial<Settings> {
  /** The agents that this runtime runs and recovers. With none, it can still read and cancel stored runs. */
  readonly agents?: readonly Runnable[];
  /** By default, SQLite at `storePath`. */
  readonly store?: Store;
  /** A pino logger to use instead of the default one. */
  readonly logger?: Log;
  /** XState's option: it sees every actor and message. */
  readonly inspect?: Inspect;
}

export interface RunHandle<Output = unknown> {
  readonly id: string;
  /** The run, once it ends or pauses. */
  result(): Promise<Run<Output>>;
  events(options?: { after?: number }): AsyncIterableIterator<RunEvent<Output>>;
  steer(text: string): Promise<void>;
  cancel(): Promise<Run<Output>>;
}

const partsSchema = z.object({
  agents: z.array(shapes.runnable),
  store: shapes.having("open", "must be a store, such as sqliteStore(path)").optional(),
  logger: shapes.having("isLevelEnabled", "must be a pino logger").optional(),
  inspect: z.union([shapes.fn, shapes.having("next", "")], "must be a function or an observer").optional(),
});

const closeOptionsSchema = z.strictObject({ drainMs: shapes.durationMs.or(z.literal(0)).optional() });

/** Opens the store, and resolves once it has taken over the runs of its agents that have no live owner. */
export async function createRuntime(options: RuntimeOptions = {}): Promise<Runtime> {
  const { agents = [], store, logger, inspect, ...overrides } = options;
  validate(partsSchema, { agents, store, logger, inspect }, "INVALID_OPTION", "createRuntime");
  const settings = resolveSettings(overrides);
  const log = logger ? shieldLogger(logger) : defaultLogger(settings.logLevel);

  const named = register(agents);
  const health = new HealthMonitor([...named.values()].filter(isAgent), settings, log);
  const programs = programsOf(named, settings, new ToolServices(health, settings));

  const owner = randomUUID();
  const connection = await (store ?? sqliteStore(settings.storePath)).open({ owner, leaseMs: settings.leaseMs, log });
  log.info({ owner, settings, agents: [...named.keys()] }, "runtime started");
  const supervisor = new Supervisor({ owner, store: connection, programs, codec, log, limits: settings, inspect });
  const executor = new Executor(supervisor, settings);
  supervisor.executor = childCalls(executor);
  // Recovered runs call tools at once, so the checks come first.
  await health.checked();
  await supervisor.recover().catch((error) => {
    health.close();
    throw error;
  });
  return new Runtime(supervisor, executor, named, settings, health);
}

/** Every outcome is a `Run`. A caller's own mistake, or a store that fails, throws a `TroupeError`. */
export class Runtime {
  readonly settings: Settings;
  readonly #supervisor: Supervisor;
  readonly #executor: Executor;
  readonly #agents: ReadonlyMap<string, Runnable>;
  readonly #health: HealthMonitor;
  readonly #holds: readonly (() => Promise<void>)[];
  #closing: Promise<void> | undefined;
  #closed = false;

  constructor(
    supervisor: Supervisor,
    executor: Executor,
    agents: ReadonlyMap<string, Runnable>,
    settings: Settings,
    health: HealthMonitor,
  ) {
    this.settings = settings;
    this.#supervisor = supervisor;
    this.#executor = executor;
    this.#agents = agents;
    this.#health = health;
    this.#holds = [...agents.values()]
      .filter(isAgent)
      .flatMap(({ toolbox }) => toolbox.sources.map((source) => source.hold()));
  }

  /** Gives the run once it ends or pauses. */
  async run<Input, Output>(
    agent: Runnable<Input, Output> | string,
    input: NoInfer<Input>,
    options?: RunOptions,
  ): Promise<Run<Output>> {
    return this.#start(agent, input, options).settled as Promise<Run<Output>>;
  }

  /** Resolves once the run is stored: from then on it survives this process. */
  async spawn<Input, Output>(
    agent: Runnable<Input, Output> | string,
    input: NoInfer<Input>,
    options?: RunOptions,
  ): Promise<RunHandle<Output>> {
    const { id, stored, settled } = this.#start(agent, input, options, "maybe");
    await stored();
    const handle: RunHandle = {
      id,
      // A run that paused may have been resumed since.
      result: async () => ((await settled).status === "PAUSED" && !this.#closed ? this.wait(id) : settled),
      events: (from) => this.events(id, from),
      steer: (text) => this.steer(id, text),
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
  async resume(id: string, answers: Answers = {}): Promise<Run> {
    this.#checkAccepting();
    validate(
      z.record(z.string(), z.unknown()),
      answers,
      "INVALID_ANSWER",
      "The answers must be an object, by pending id",
    );
    return this.#executor.resume(this.#checkId(id), answers);
  }

  /** Gives the run once it ends or pauses, whichever process is running it. */
  async wait(id: string): Promise<Run> {
    return this.#executor.wait(this.#checkId(id));
  }

  /** Gives the run as it is now. */
  async get(id: string): Promise<Run> {
    return this.#executor.get(this.#checkId(id));
  }

  /** Gives the run once it is cancelled. One that has ended already is given as it is. */
  async cancel(id: string): Promise<Run> {
    return this.#executor.cancel(this.#checkId(id));
  }

  /** Stores a message that the model reads after its current tool calls. Throws RUN_ENDED if it comes too late. */
  async steer(id: string, text: string): Promise<void> {
    return this.#executor.steer(
      this.#checkId(id),
      validate(z.string().min(1), text, "INVALID_OPTION", "The steering message"),
    );
  }

  /** Starts a new run with the work of an old one up to some point, and gives it once it ends or pauses. */
  async fork(id: string, options: ForkOptions = {}): Promise<Run> {
    this.#checkAccepting();
    return (
      await this.#executor.fork(this.#checkId(id), validate(forkOptionsSchema, options, "INVALID_OPTION", "fork"))
    ).settled;
  }

  /** What one task of a run's graph was given, and what it gave. */
  async inspectTask(id: string, task: string): Promise<TaskReport> {
    return reportOnTask(await this.#executor.stateOf(this.#checkId(id)), task);
  }

  /** Runs one task of a graph's run again, alone, from its stored inputs. Its result is the new run's output. */
  async rerunTask(id: string, task: string, options: RerunOptions = {}): Promise<Run> {
    this.#checkAccepting();
    const { repeatEffects = false, ...launch } = validate(rerunOptionsSchema, options, "INVALID_OPTION", "rerunTask");
    const origin = await this.#executor.stateOf(this.#checkId(id));
    const graph = this.#agents.get(origin.created.agent);
    if (graph?.kind !== "graph")
      throw new TroupeError("UNKNOWN_AGENT", `Run "${id}" is not of a graph that this runtime has.`);
    const { only, entries } = rerunOf(origin, task, (graph as Graph).plan, repeatEffects);
    const fresh = {
      at: Date.now(),
      parent: undefined,
      deadline: undefined,
      source: launch.source ?? "library",
      forkOf: { id },
    } as const;
    return this.#executor.startWith(
      { ...origin.created, ...fresh, options: codec.encode({ only }, "") },
      entries,
      launch,
    ).settled;
  }

  /** Newest first. `cursor` is absent on the last page. A run that cannot be read is logged and left out. */
  async list(options: ListOptions = {}): Promise<{ runs: Run[]; cursor?: string }> {
    this.#checkOpen();
    const query = validate(listOptionsSchema, options, "INVALID_OPTION", "list");
    const { ids, cursor } = await this.#supervisor.store.list(query);
    const read = (id: string): Promise<Run | undefined> =>
      this.#executor.get(id).catch((error) => {
        if (!isTroupeError(error) || error.code === "STORE_FAILED") throw error;
        this.#supervisor.log.warn({ runId: id, error: messageOf(error) }, "a listed run cannot be read");
        return undefined;
      });
    // A run may have moved on since the index was read.
    const runs = (await Promise.all(ids.map(read))).filter(
      (run): run is Run => !!run && run.status === (query.status ?? run.status),
    );
    return cursor === undefined ? { runs } : { runs, cursor };
  }

  /** A run's stored events after the one with id `after`, then its live ones, up to its latest `run.settled`. */
  events(id: string, options: { after?: number } = {}): AsyncIterableIterator<RunEvent> {
    return this.#executor.events(
      this.#checkId(id),
      validate(eventOptionsSchema, options, "INVALID_OPTION", "events").after,
    );
  }

  /** What the latest checks say of each tool that has a `health` function. */
  toolHealth(): ToolHealth[] {
    this.#checkOpen();
    return this.#health.report();
  }

  /** Hears every event of this process. A listener that throws is logged, and harms nothing. */
  on(listener: Listener): () => void {
    validate(shapes.fn, listener, "INVALID_OPTION", "The listener");
    return this.#supervisor.bus.on(listener);
  }

  /** Lets runs go on for up to `drainMs`, hands the rest over to other runtimes, and closes the store. */
  close(options: { drainMs?: number } = {}): Promise<void> {
    const { drainMs = this.settings.drainMs } = validate(closeOptionsSchema, options, "INVALID_OPTION", "close");
    this.#closing ??= this.#close(drainMs);
    return this.#closing;
  }

  async #close(drainMs: number): Promise<void> {
    const { store, effects, keepAlive } = this.#supervisor;
    await this.#supervisor.drain(drainMs);
    this.#closed = true;
    this.#executor.close();
    keepAlive.close();
    this.#health.close();
    await Promise.allSettled(this.#holds.map((release) => release()));
    await store.close(effects.size > 0 ? Promise.allSettled(effects) : undefined);
  }

  #start(
    agent: Runnable | string,
    input: unknown,
    options: RunOptions | undefined,
    reading?: RunRequest["reading"],
  ): Started {
    this.#checkAccepting();
    const name = this.#nameOf(agent);
    if (options === undefined) return this.#executor.start({ agent: name, input, reading });

    const checked = validate(runOptionsSchema, options, "INVALID_OPTION", "Run options");
    return this.#executor.start({ ...checked, agent: name, input, reading });
  }

  #nameOf(agent: Runnable | string): string {
    if (typeof agent === "string") return agent;
    if ((this.#agents.get(agent?.name) ?? agent) === agent) return agent?.name;
    throw new TroupeError(
      "UNKNOWN_AGENT",
      `This runtime has another agent named "${agent.name}". Pass the one that it was given.`,
    );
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
