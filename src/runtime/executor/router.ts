import { LRUCache } from "lru-cache";
import { type EventBus, EventQueue } from "../../../actors/index.ts";
import { unless } from "../../../machines/error.ts";
import { traced } from "../telemetry/observe.ts";
import type { Executor, ForkRequest, RunRequest, Started } from "./executor.ts";

/** How many remote runs' whereabouts are remembered. One that has been forgotten is looked for again. */
const MAX_REMEMBERED_RUNS = 10_000;

/** The one way in. It hands each call to the executor that has the agent or the run. */
export class Router {
  readonly #local: Executor;
  readonly #bus: EventBus;
  readonly #remotes: ReadonlyMap<string, Executor>;
  readonly #homes: LRUCache<string, Executor> | undefined;

  constructor(local: Executor, remotes: ReadonlyMap<string, Executor>, bus: EventBus) {
    this.#bus = bus;
    this.#local = local;
    this.#remotes = remotes;
    if (remotes.size > 0) this.#homes = new LRUCache({ max: MAX_REMEMBERED_RUNS });
  }

  isRemote(agent: string): boolean {
    return this.#remotes.has(agent);
  }

  forAgent(agent: string): Executor {
    return this.#remotes.get(agent) ?? this.#local;
  }

  start(request: RunRequest): Started {
    const executor = this.forAgent(request.agent);
    return this.#remember(executor, executor.start(traced(request, this.#bus)));
  }

  fork(id: string, request: ForkRequest): Promise<Started> {
    return this.withRun(id, async (executor) => this.#remember(executor, await executor.fork(id, request)));
  }

  /** Makes a call where the run is: where it was last seen, or else here, or else with a remote agent that has it. */
  withRun<Result>(id: string, call: (executor: Executor) => Promise<Result>): Promise<Result> {
    if (!this.#homes) return call(this.#local);
    const home = this.#homes.get(id);
    if (home) return call(home);
    return call(this.#local).catch(async (error) => {
      unless("UNKNOWN_RUN")(error);
      return call(await this.#find(id, error));
    });
  }

  events(id: string, after: number | undefined): EventQueue {
    const queue = new EventQueue();
    const home = this.#homes ? this.#homes.get(id) : this.#local;
    if (home) home.events(id, after, queue);
    else {
      this.withRun(id, (executor) => executor.get(id).then(() => executor.events(id, after, queue))).catch((error) =>
        queue.end({ error }),
      );
    }
    return queue;
  }

  #remember(executor: Executor, started: Started): Started {
    const { id, stored } = started;
    if (executor === this.#local) this.#homes?.delete(id);
    else
      stored().then(
        () => this.#homes?.set(id, executor),
        () => {},
      );
    return started;
  }

  async #find(id: string, unknownHere: unknown): Promise<Executor> {
    const ask = (remote: Executor): Promise<Executor> => remote.get(id).then(() => remote);
    const home = await Promise.any(Array.from(this.#remotes.values(), ask)).catch(({ errors }: AggregateError) => {
      // An agent that could not be asked may have it.
      throw errors.find(({ code }) => code !== "UNKNOWN_RUN") ?? unknownHere;
    });
    this.#homes?.set(id, home);
    return home;
  }
}
