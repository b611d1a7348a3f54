import { randomUUID } from "node:crypto";
import { z } from "zod";
import {
  cancel,
  type EffectProbe,
  type Inspect,
  type Log,
  type Notify,
  type Store,
  type StoreConnection,
  Supervisor,
} from "../../actors/index.ts";
import { TroupeError } from "../../machines/error.ts";
import type { ResolvedAgent } from "../agents/agent.ts";
import { presenter } from "../agents/presenter.ts";
import type { AgentServices } from "../agents/steps.ts";
import { defaultLogger, shieldLogger } from "../base/logger.ts";
import type { Runnable } from "../base/runnable.ts";
import { resolveSettings, type Settings } from "../base/settings.ts";
import * as shapes from "../base/shapes.ts";
import { validate } from "../base/validate.ts";
import { Summariser } from "../features/context/summariser.ts";
import { MemoryService } from "../features/memory/service.ts";
import { contributionOf } from "../features/sessions/turn.ts";
import { Collections } from "../search/collections.ts";
import { sqliteStore } from "../stores/sqlite/store.ts";
import { ToolServices } from "../tools/catalog.ts";
import { HealthMonitor } from "../tools/health.ts";
import type { Transport } from "./executor/executor.ts";
import type { LimitsOf } from "./executor/limits.ts";
import { Router } from "./executor/router.ts";
import { Forget } from "./forgetting/forget.ts";
import { pruneRegularly } from "./forgetting/retention.ts";
import { firstVersions, isAgent, isRemote, programsOf, register } from "./registry.ts";
import { Schedule, type ScheduleOptions } from "./schedules/schedule.ts";
import { clearRemoved, Ticker } from "./schedules/ticker.ts";
import { observe } from "./telemetry/observe.ts";

export interface RuntimeOptions extends Partial<Settings> {
  /** The agents that this runtime runs and recovers. With none, it can still read and cancel stored runs. Of several versions, the first takes new runs. */
  readonly agents?: readonly Runnable[];
  /** By default, SQLite at `storePath`. */
  readonly store?: Store;
  /** Serves the agents to other runtimes, and reaches remote ones. */
  readonly transport?: Transport;
  /** Runs to start by the clock. Each tick fires once, however many runtimes have it. They keep the process alive. */
  readonly schedules?: readonly ScheduleOptions[];
  /** Hears when a root run that was started here needs a person or ends: at least once, across crashes, until it returns. */
  readonly notify?: Notify;
  /** Asked once for each root run that is started here. Its limits hold across all processes on the store. */
  readonly limits?: LimitsOf;
  /** A pino logger to use instead of the default one. */
  readonly logger?: Log;
  /** XState's option: it sees every actor and message. */
  readonly inspect?: Inspect;
}

const partsSchema = z.object({
  agents: z.array(shapes.runnable),
  store: shapes.having("open", "must be a store, such as sqliteStore(path)").optional(),
  transport: shapes.having("connect", "must be a transport, such as natsTransport()").optional(),
  notify: shapes.fn.optional(),
  limits: shapes.fn.optional(),
  logger: shapes.having("isLevelEnabled", "must be a pino logger").optional(),
  inspect: z.union([shapes.fn, shapes.having("next", "")], "must be a function or an observer").optional(),
});

/** What a runtime is made of. */
export interface RuntimeParts {
  readonly settings: Settings;
  /** By versioned name. */
  readonly agents: ReadonlyMap<string, Runnable>;
  readonly supervisor: Supervisor;
  readonly router: Router;
  readonly health: HealthMonitor;
  readonly memory: MemoryService;
  readonly forget: Forget;
  readonly collections: Collections;
  readonly tickers: readonly Ticker[];
  /** The agents that were given, without those that only they call. */
  readonly listed: readonly Runnable[];
  /** Takes no more work, and lets runs go on for up to `drainMs`, and their writes for longer. With 0 it waits for nothing. */
  drain(drainMs: number): Promise<void>;
  close(): Promise<void>;
}

/** What the steps of these agents share. None of it does anything until it is used. */
export function servicesFor(
  agents: readonly ResolvedAgent[],
  store: StoreConnection,
  settings: Settings,
  log: Log,
): AgentServices {
  const collections = new Collections(store, settings, log);
  return {
    tools: new ToolServices(new HealthMonitor(agents, settings, log), settings),
    collections,
    memory: new MemoryService(collections, agents),
    store,
    summariser: new Summariser(),
    inputPolicies: new Map(),
  };
}

/** An agent under policies has none of its tools until they have read the definitions. */
export async function screenTools(agents: readonly ResolvedAgent[], settings: Settings, log: Log): Promise<void> {
  for (const { toolbox, policies } of agents)
    if (policies) await toolbox.screen(AbortSignal.timeout(settings.toolTimeoutMs), log);
}

/** Makes a runtime's parts and starts them. If one cannot start, it closes the others again. */
export async function assemble(options: RuntimeOptions, probe?: EffectProbe): Promise<RuntimeParts> {
  const {
    agents: listed = [],
    store,
    transport,
    schedules: scheduled,
    notify,
    limits,
    logger,
    inspect,
    ...overrides
  } = options;
  validate(
    partsSchema,
    { agents: listed, store, transport, notify, limits, logger, inspect },
    "INVALID_OPTION",
    "createRuntime",
  );
  const settings = resolveSettings(overrides);
  const log = logger ? shieldLogger(logger) : defaultLogger(settings.logLevel);

  const schedules = scheduled === undefined ? undefined : await Schedule.allOf(scheduled);
  const agents = register(listed);
  const remotes = [...agents.values()].filter(isRemote);
  const modelAgents = [...agents.values()].filter(isAgent);
  if (remotes[0] && !transport) {
    const message = `"${remotes[0].name}" is a remote agent. To reach it, give createRuntime a \`transport\`, such as natsTransport().`;
    throw new TroupeError("INVALID_OPTION", message);
  }
  await screenTools(modelAgents, settings, log);

  const owner = randomUUID();
  const network = await transport?.connect({ settings, log });
  const opening = async (): Promise<StoreConnection> =>
    (store ?? sqliteStore(settings.storePath)).open({ owner, leaseMs: settings.leaseMs, log, presenter });
  const connection = await opening().catch(async (error) => {
    await network?.close();
    throw error;
  });
  log.info({ owner, settings, agents: [...agents.keys()] }, "runtime started");

  const services = servicesFor(modelAgents, connection, settings, log);
  const { collections, memory } = services;
  const { health } = services.tools;
  const programs = programsOf(agents, settings, services);
  const remoteExecutors = new Map(network && remotes.map(({ name }) => [name, network.reach(name)]));
  const supervisor = new Supervisor({
    turns: { contributionOf, cancel },
    executorFor: (own) => new Router(own, remoteExecutors, settings, limits),
    probe,
    notify,
    owner,
    store: connection,
    programs,
    presenter,
    log,
    limits: settings,
    inspect,
  });
  const router = supervisor.executor;
  const stopObserving = await observe(supervisor, settings);
  const holds = modelAgents.flatMap(({ toolbox }) => toolbox.sources.map((source) => source.hold()));
  const forgetting = { supervisor, settings, collections, toolResults: services.tools.results };
  // A runtime with no agents only looks on, and a dry run must not delete by the way.
  const prunes = programs.size > 0 && (settings.retentionMs !== null || modelAgents.some(({ cache }) => cache));
  const stopPruning = prunes ? pruneRegularly(forgetting) : undefined;
  const tickers = (schedules ?? []).map((each) => new Ticker(each, { store: connection, executor: router, log }));

  async function drain(drainMs: number): Promise<void> {
    const until = performance.now() + drainMs;
    stopPruning?.();
    await Promise.all([
      ...tickers.map((ticker) => ticker.stop()),
      network?.stopServing(),
      supervisor.drain(drainMs, drainMs === 0 ? 0 : settings.closeTimeoutMs),
    ]);
    await services.summariser.drain(until - performance.now());
  }

  async function close(): Promise<void> {
    const { effects, keepAlive } = supervisor;
    stopObserving?.();
    router.local.close();
    keepAlive.close();
    health.close();
    await Promise.allSettled([network?.close(), ...holds.map((release) => release())]);
    collections.close();
    await connection.close(effects.ended());
  }

  try {
    for (const schedule of schedules ?? []) schedule.check(supervisor);
    // Recovered runs call tools at once, so the checks come first.
    await health.checked();
    await supervisor.recover();
    await network?.serve(
      firstVersions(agents).filter((agent) => !isRemote(agent)),
      router.local,
    );
    if (schedules) await clearRemoved(connection, schedules, [...agents.values()]);
    await Promise.all(tickers.map((ticker) => ticker.start()));
  } catch (error) {
    await drain(0)
      .then(close)
      .catch(() => {});
    throw error;
  }
  return {
    settings,
    agents,
    supervisor,
    router,
    health,
    memory,
    collections,
    tickers,
    forget: new Forget(forgetting),
    listed,
    drain,
    close,
  };
}
