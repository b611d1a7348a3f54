import { randomUUID } from "node:crypto";
import {
  cancel,
  type Log,
  type Program,
  type RunState,
  type Sandbox,
  type StoreConnection,
  Supervisor,
} from "../../../../actors/index.ts";
import type { HealthStatus } from "../../../../machines/health.ts";
import type { ResolvedAgent } from "../../../agents/agent.ts";
import { presenter } from "../../../agents/presenter.ts";
import type { AgentServices } from "../../../agents/steps.ts";
import { workflow } from "../../../agents/workflows/workflow.ts";
import { defaultLogger } from "../../../base/logger.ts";
import type { Runnable } from "../../../base/runnable.ts";
import type { Settings } from "../../../base/settings.ts";
import { MemoryService } from "../../../features/memory/service.ts";
import { contributionOf } from "../../../features/sessions/turn.ts";
import { type RuntimeParts, servicesFor } from "../../../runtime/assemble.ts";
import { Router } from "../../../runtime/executor/router.ts";
import { Forget } from "../../../runtime/forgetting/forget.ts";
import { isAgent, isRemote, programsOf, register } from "../../../runtime/registry.ts";
import { Collections } from "../../../search/collections.ts";
import { memoryStore } from "../../../stores/memory.ts";
import { ToolServices } from "../../../tools/catalog.ts";
import { HealthMonitor } from "../../../tools/health.ts";

/** What a tool would reach may be out of reach from here, and its stand-in needs none of it. */
class AlwaysHealthy extends HealthMonitor {
  override async adopt(): Promise<void> {}

  override statusOf(): HealthStatus {
    return "healthy";
  }
}

/** A remote agent becomes one step of its name, which the sandbox sees like any other write. */
function localFor({ name }: Runnable): Runnable {
  return workflow({ name, run: (_input, context) => context.step(name, () => undefined) });
}

interface Shared {
  readonly services: AgentServices;
  readonly programs: ReadonlyMap<string, Program>;
}

export interface ObservingSandbox extends Sandbox {
  /** Hears of each walk through a run's steps before it begins. */
  onWalk?(run: RunState): void;
}

/**
 * Gives each run a runtime and a store of its own, so that it shares no cache, memory, session or `once` key with any
 * other. They have no telemetry, and end no wait by themselves. They share their settings, and so the models' limits.
 */
export class Sandboxes {
  readonly agent: Runnable;
  readonly settings: Settings;
  readonly log: Log;
  readonly remotes = new Set<string>();
  readonly #agents: Map<string, Runnable>;
  readonly #modelAgents: readonly ResolvedAgent[];
  readonly #holds: (() => unknown)[];
  #shared: Shared | undefined;

  constructor(agent: Runnable, callees: readonly Runnable[], settings: Settings) {
    this.agent = agent;
    this.settings = settings;
    this.log = defaultLogger(settings.logLevel);
    this.#agents = register([agent, ...callees]);
    for (const [key, each] of this.#agents) {
      if (!isRemote(each)) continue;
      this.remotes.add(each.name);
      this.#agents.set(key, localFor(each));
    }
    this.#modelAgents = [...this.#agents.values()].filter(isAgent);
    this.#holds = this.#modelAgents.flatMap(({ toolbox }) => toolbox.sources.map((source) => source.hold()));
  }

  async open(sandbox: ObservingSandbox): Promise<RuntimeParts> {
    const { settings, log } = this;
    const agents = this.#agents;
    const owner = randomUUID();
    const store = await memoryStore().open({ owner, leaseMs: settings.leaseMs, log });
    this.#shared ??= this.#share(store);
    const collections = new Collections(store, settings, log);
    const memory = new MemoryService(collections, this.#modelAgents);
    const services = { ...this.#shared.services, store, collections, memory };
    const programs = new Map<string, Program>();
    for (const [key, program] of this.#shared.programs) {
      const begin: Program["begin"] = (run) => {
        sandbox.onWalk?.(run);
        return Object.assign(program.begin(run), { services });
      };
      programs.set(key, Object.assign({}, program, { begin }));
    }
    const { tools } = services;
    const supervisor = new Supervisor({
      turns: { contributionOf, cancel },
      executorFor: (own) => new Router(own, new Map(), settings),
      probe: undefined,
      sandbox,
      notify: undefined,
      owner,
      store,
      programs,
      presenter,
      log,
      limits: settings,
      inspect: undefined,
    });
    return {
      settings,
      agents,
      listed: [this.agent],
      supervisor,
      router: supervisor.executor,
      health: tools.health,
      memory,
      collections,
      tickers: [],
      forget: new Forget({ supervisor, settings, collections, toolResults: tools.results }),
      drain: () => supervisor.drain(0, 0),
      async close() {
        supervisor.executor.local.close();
        supervisor.keepAlive.close();
        collections.close();
      },
    };
  }

  /** Each run puts its own in place of the services that have a store. */
  #share(store: StoreConnection): Shared {
    const { settings, log } = this;
    const tools = new ToolServices(new AlwaysHealthy([], settings, log), settings);
    const services = { ...servicesFor([], store, settings, log), tools };
    return { services, programs: programsOf(this.#agents, settings, services) };
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.#holds.map((release) => release()));
  }
}
