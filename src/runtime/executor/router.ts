import { LRUCache } from "lru-cache";
import type {
  Branch,
  ChildRef,
  EventQueue,
  EventSink,
  RoutingExecutor,
  Run,
  RunRef,
  Started,
  Supervisor,
} from "../../../actors/index.ts";
import { TroupeError, unless } from "../../../machines/error.ts";
import type { Settings } from "../../base/settings.ts";
import { traced } from "./creation.ts";
import type { ForkRequest, RunExecutor, RunRequest } from "./executor.ts";
import type { LimitsOf } from "./limits.ts";
import { LocalExecutor } from "./local.ts";

/** How many remote runs' whereabouts are remembered. One that has been forgotten is looked for again. */
const MAX_REMEMBERED_RUNS = 10_000;

/** The one way in, for callers and parents. It hands each call to the executor that has the agent or the run. */
export class Router implements RunExecutor, RoutingExecutor {
  readonly local: LocalExecutor;
  readonly #supervisor: Supervisor;
  readonly #remotes: ReadonlyMap<string, RunExecutor>;
  readonly #homes: LRUCache<string, RunExecutor> | undefined;

  constructor(
    supervisor: Supervisor,
    remotes: ReadonlyMap<string, RunExecutor>,
    settings: Settings,
    limits?: LimitsOf,
  ) {
    this.local = new LocalExecutor(supervisor, settings, limits);
    this.#supervisor = supervisor;
    this.#remotes = remotes;
    if (remotes.size > 0) this.#homes = new LRUCache({ max: MAX_REMEMBERED_RUNS });
  }

  isRemote(agent: string): boolean {
    return this.#remotes.has(agent);
  }

  check(agent: string): void {
    if (!this.isRemote(agent)) this.#supervisor.programs.forNewRun(agent);
  }

  start(request: RunRequest): Started {
    const executor = request.parent ? this.#forChild(request) : this.#forAgent(request.agent);
    const started = executor.start(traced(request, this.#supervisor.bus));
    return request.parent ? started : this.#remember(executor, started);
  }

  fork(origin: RunRef, request: ForkRequest): Promise<Started> {
    return this.#route(origin, async (executor) => {
      if (!origin.parent) return this.#remember(executor, await executor.fork(origin, request));
      const traceparent = this.#supervisor.bus.observer?.traceparentFor(origin);
      return executor.fork(origin, { ...request, traceparent });
    });
  }

  answer(run: RunRef, answers: Readonly<Record<string, unknown>>, by?: string): Promise<void> {
    return this.#route(run, (executor) => executor.answer(run, answers, by));
  }

  wait(run: RunRef, until?: "ended"): Promise<Run> {
    return this.#route(run, (executor) => executor.wait(run, until));
  }

  get(run: RunRef): Promise<Run> {
    return this.#route(run, (executor) => executor.get(run));
  }

  cancel(run: RunRef, gently?: boolean): Promise<Run> {
    return this.#route(run, (executor) => executor.cancel(run, gently));
  }

  steer(run: RunRef, text: string, key?: string): Promise<void> {
    return this.#route(run, (executor) => executor.steer(run, text, key));
  }

  signal(run: RunRef, name: string, data: unknown, key?: string): Promise<void> {
    return this.#route(run, (executor) => executor.signal(run, name, data, key));
  }

  events(run: RunRef, after: number | undefined, queue: EventQueue): void {
    const home = this.#knownHome(run);
    if (home) return home.events(run, after, queue);
    const reading = this.#route(run, (executor) => executor.get(run).then(() => executor.events(run, after, queue)));
    reading.catch((error) => queue.end({ error }));
  }

  branch(run: Pick<ChildRef, "id" | "agent">, sink: EventSink): Branch {
    return this.#forAgent(run.agent).branch(run, sink);
  }

  #forAgent(agent: string): RunExecutor {
    return this.#remotes.get(agent) ?? this.local;
  }

  /** A child stays where it was made. To look for it elsewhere would be to make it twice, or to cancel nothing. */
  #forChild({ id, agent, isRemote = false }: Pick<RunRequest, "id" | "agent" | "isRemote">): RunExecutor {
    if (isRemote === this.isRemote(agent)) return this.#forAgent(agent);
    const needed = isRemote ? `remoteAgent({ name: "${agent}" }) and a transport` : `the agent "${agent}" itself`;
    throw new TroupeError("UNKNOWN_AGENT", `To reach the child run "${id}", this runtime needs ${needed}.`);
  }

  #knownHome(run: RunRef): RunExecutor | undefined {
    if (run.parent) return this.#forChild(run);
    return this.#homes && !run.isLocal ? this.#homes.get(run.id) : this.local;
  }

  /** Makes a call where the run is: where it was last seen, or else here, or else with a remote agent that has it. */
  #route<Result>(run: RunRef, call: (executor: RunExecutor) => Promise<Result>): Promise<Result> {
    const home = this.#knownHome(run);
    if (home) return call(home);
    return call(this.local).catch(async (error) => {
      unless("UNKNOWN_RUN")(error);
      return call(await this.#find(run.id, error));
    });
  }

  #remember(executor: RunExecutor, started: Started): Started {
    const { id, stored } = started;
    if (executor === this.local) this.#homes?.delete(id);
    else
      stored().then(
        () => this.#homes?.set(id, executor),
        () => {},
      );
    return started;
  }

  async #find(id: string, unknownHere: unknown): Promise<RunExecutor> {
    const ask = (remote: RunExecutor): Promise<RunExecutor> => remote.get({ id }).then(() => remote);
    const home = await Promise.any(Array.from(this.#remotes.values(), ask)).catch(({ errors }: AggregateError) => {
      // An agent that could not be asked may have it.
      throw errors.find(({ code }) => code !== "UNKNOWN_RUN") ?? unknownHere;
    });
    this.#homes?.set(id, home);
    return home;
  }
}
