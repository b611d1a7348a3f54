import {
  EventQueue,
  type Lineage,
  RESERVED_PREFIX,
  type Run,
  type RunEvent,
  type Source,
  type Started,
} from "../../../actors/index.ts";
import { TroupeError, unless } from "../../../machines/error.ts";
import { validate } from "../../base/validate.ts";
import { within } from "../../base/waiting.ts";
import type { Message } from "../../models/model.ts";
import type { RunExecutor } from "../../runtime/executor/executor.ts";
import { type GatewayRequest, type Operation, REQUESTS, type RemoteParent } from "./requests.ts";

/** What the server knows of a caller. Nothing in a request's body can add to it. */
export interface RemoteCaller {
  readonly source: Exclude<Source, "parent">;
  /** The agent that it calls. No other's runs exist for it. */
  readonly agent: string;
  /** The most that its runs can be granted. */
  readonly scopes: readonly string[];
  /** From the request's header. One in its body comes first. */
  readonly traceparent?: string;
}

/** The run is stored, and had not settled in the time that the caller would wait. */
export interface Working {
  readonly id: string;
  readonly working: true;
}

/** A run's events, for the transport to hand out in its own way. */
export interface EventReading {
  readonly id: string;
  readonly queue: EventQueue;
  readonly waitMs: number | undefined;
  /** Resolves once all that the run has stored is in the queue. */
  level?(): Promise<void> | undefined;
}

export type GatewayReply =
  | Run
  | Working
  | EventReading
  | { readonly id: string; readonly steered: true }
  | { readonly id: string; readonly signalled: true };

const UNSETTLED: ReadonlySet<Run["status"]> = new Set(["PENDING", "READY", "RUNNING"]);

type Handlers = { [Name in Operation]: (request: GatewayRequest<Name>, caller: RemoteCaller) => Promise<GatewayReply> };

/** Carries out requests from outside the process, each within what its caller may do. */
export class Gateway {
  readonly #executor: RunExecutor;
  /** Callers ask again and again while a run is at work, and all of that shares one wait. */
  readonly #waits = new Map<string, Promise<Run>>();

  constructor(executor: RunExecutor) {
    this.#executor = executor;
  }

  async handle<Name extends Operation>(name: Name, body: unknown, caller: RemoteCaller): Promise<GatewayReply> {
    const request = validate(REQUESTS[name], body, "INVALID_REQUEST", `The ${name} request`);
    return this.#handlers[name](request as GatewayRequest<Name>, caller);
  }

  readonly #handlers: Handlers = {
    run: (request, caller) => this.#run(request, caller),

    handoff: ({ conversation, ...request }, caller) => this.#run(request, caller, conversation),

    get: ({ id }, caller) => this.#reach(id, caller),

    wait: async ({ id, until, waitMs }, caller) => {
      await this.#reach(id, caller);
      return this.#wait(id, waitMs, until);
    },

    resume: async ({ id, answers, by, parent, waitMs }, caller) => {
      const { agent } = await this.#reach(id, caller);
      await this.#executor.answer(parent ? { id, agent, parent: lineageOf(parent) } : { id }, answers, by);
      // A wait from before may be about to tell of the pause that has just been answered.
      this.#waits.delete(`wait ${id}`);
      return waitMs === 0 ? { id, working: true } : this.#wait(id, waitMs);
    },

    cancel: async ({ id, parent, gently, waitMs }, caller) => {
      if (!parent) {
        await this.#reach(id, caller);
        return this.#share("cancel", id, waitMs, () => this.#executor.cancel({ id }));
      }
      await this.#find(id, caller);
      const child = { id, agent: caller.agent, parent: lineageOf(parent) };
      return this.#share(gently ? "stop" : "cancel", id, waitMs, () => this.#executor.cancel(child, gently));
    },

    steer: async ({ id, text, key }, caller) => {
      await this.#reach(id, caller);
      await this.#executor.steer({ id }, text, key);
      return { id, steered: true };
    },

    signal: async ({ id, name, data, key }, caller) => {
      await this.#reach(id, caller);
      await this.#executor.signal({ id }, name, data, key);
      return { id, signalled: true };
    },

    fork: async ({ origin, parent, scopes, waitMs, ...options }, caller) => {
      await this.#reach(origin, caller);
      const maxScopes = caller.scopes.filter((scope) => scopes?.includes(scope) ?? true);
      const limits = { source: caller.source, maxScopes, parent: parent && lineageOf(parent) };
      return settle(
        await this.#executor.fork({ id: origin }, { traceparent: caller.traceparent, ...options, ...limits }),
        waitMs,
      );
    },

    events: async ({ id, after, follow, waitMs }, caller) => {
      if (follow) return this.#follow(id, waitMs, caller);
      await this.#reach(id, caller);
      const queue = new EventQueue();
      this.#executor.events({ id }, after, queue);
      return { id, queue, waitMs };
    },
  };

  async #run(
    request: GatewayRequest<"run">,
    caller: RemoteCaller,
    conversation?: readonly Message[],
  ): Promise<GatewayReply> {
    const { waitMs, stream, parent, quiet, scopes, ...options } = request;
    const isDetached = options.startAt !== undefined && waitMs === 0 && !stream;
    const started = this.#executor.start({
      isDetached,
      agent: caller.agent,
      source: caller.source,
      traceparent: caller.traceparent,
      scopes: scopes?.filter((scope) => caller.scopes.includes(scope)),
      reading: stream ? "stream" : undefined,
      parent: parent && lineageOf(parent),
      stepOptions: quiet || conversation ? { quiet, conversation } : undefined,
      ...options,
    });
    if (isDetached)
      return started.settled.then((run) => (UNSETTLED.has(run.status) ? { id: run.id, working: true } : run));
    if (!started.events) return settle(started, waitMs);
    await started.stored().catch((error) => {
      void started.events?.return();
      throw error;
    });
    return { id: started.id, queue: started.events, waitMs };
  }

  /** Awaits nothing, so that it is listening before a request that was sent after it starts the run. */
  #follow(id: string, waitMs: number | undefined, caller: RemoteCaller): EventReading {
    const queue = new EventQueue();
    const push = (event: RunEvent): void => {
      // A run's first event is its own, and only then is it known whose run it is.
      if (event.runId === id && event.path.at(-1) !== caller.agent) queue.end({ error: unknownRun(id, caller) });
      queue.push(event);
    };
    const branch = this.#executor.branch({ id, agent: caller.agent }, { push, end: (ending) => queue.end(ending) });
    queue.onReturn = () => branch.stop();
    return { id, queue, waitMs, level: () => branch.level() };
  }

  /** Gives nothing for an id that is free, and throws for one that is not the caller's to touch. */
  async #find(id: string, caller: RemoteCaller): Promise<Run | undefined> {
    const run = await this.#executor.get({ id }).catch(unless("UNKNOWN_RUN"));
    if (run && run.agent !== caller.agent) throw unknownRun(id, caller);
    return run;
  }

  async #reach(id: string, caller: RemoteCaller): Promise<Run> {
    const run = await this.#find(id, caller);
    if (!run) throw unknownRun(id, caller);
    return run;
  }

  #wait(id: string, waitMs: number | undefined, until?: "ended"): Promise<Run | Working> {
    return this.#share(until ?? "wait", id, waitMs, () => this.#executor.wait({ id }, until));
  }

  async #share(
    kind: string,
    id: string,
    waitMs: number | undefined,
    begin: () => Promise<Run>,
  ): Promise<Run | Working> {
    const key = `${kind} ${id}`;
    let wait = this.#waits.get(key);
    if (!wait) {
      wait = begin();
      this.#waits.set(key, wait);
      const forget = (): boolean => this.#waits.get(key) === wait && this.#waits.delete(key);
      wait.then(forget, forget);
    }
    return (await within(waitMs, wait)) ?? { id, working: true };
  }
}

async function settle({ id, stored, settled }: Started, waitMs: number | undefined): Promise<Run | Working> {
  const run = await within(waitMs, settled);
  if (run) return run;
  await stored();
  return { id, working: true };
}

/** The id is put out of the range of this store's, so that a claim to be a run's child cannot reach that run. */
function lineageOf(parent: RemoteParent): Lineage {
  return { ...parent, id: `${RESERVED_PREFIX}remote ${parent.id}`, remoteId: parent.id };
}

function unknownRun(id: string, { agent }: RemoteCaller): TroupeError {
  return new TroupeError("UNKNOWN_RUN", `The agent "${agent}" has no run "${id}". Check the id and the agent.`);
}
