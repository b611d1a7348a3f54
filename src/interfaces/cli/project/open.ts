import { existsSync } from "node:fs";
import type { Inspect, Store } from "../../../../actors/index.ts";
import { TroupeError } from "../../../../machines/error.ts";
import type { Runnable } from "../../../base/runnable.ts";
import { resolveSettings } from "../../../base/settings.ts";
import { chosenModel } from "../../../models/providers/resolve.ts";
import { isAgent, isRemote, register } from "../../../runtime/registry.ts";
import { createRuntime, type Runtime } from "../../../runtime/runtime.ts";
import { sqliteStore } from "../../../stores/sqlite/store.ts";
import { note } from "../terminal/output.ts";
import { loadCompanions, loadRuntimeOptions } from "./agent-file.ts";
import { checkNatsFlags, hasNatsSecrets, type NatsFlags, natsOptionsOf, shownServers } from "./nats-flags.ts";
import {
  checkPostgresFlags,
  isPostgresUrl,
  type PostgresFlags,
  postgresStoreOf,
  shownStore,
} from "./postgres-flags.ts";

/** The options of every command that opens a runtime. */
export interface StoreFlags extends NatsFlags, PostgresFlags {
  readonly workers?: string;
  readonly json?: boolean;
  /** What `--inspect` has started. */
  readonly inspector?: Inspect;
  /** Set by a command that changes nothing, and so must not migrate a store of an older format. */
  readonly readsOnly?: boolean;
  /** The agent file, whose `runtimeOptions` the runtime takes. */
  readonly file?: string;
  /** Set by a command that stays up. */
  readonly firesSchedules?: boolean;
}

/** A run that reaches a model with no key fails for good, so that is found out before any run is touched. */
export function checkModel(root: Runnable, override: string | undefined, flags: StoreFlags): void {
  if (workersOf(flags) === 0) return;
  for (const agent of [...register([root]).values()].filter(isAgent)) {
    const model = (agent === root ? override : undefined) ?? agent.model;
    if (typeof model !== "function") chosenModel(model).check?.();
    agent.parserModel?.check?.();
  }
}

export function workersOf({ workers }: StoreFlags): number {
  if (workers === undefined) return resolveSettings({}).workers;
  if (/^\d+$/.test(workers)) return Number(workers);
  throw new TroupeError("INVALID_OPTION", "--workers must be a whole number, such as 16.");
}

export function checkStoreFlags(flags: StoreFlags): void {
  checkNatsFlags(flags);
  checkPostgresFlags(flags);
}

/** The store that the flags name. */
export async function storeOf(flags: StoreFlags): Promise<Store> {
  const nats = await natsOptionsOf(flags);
  if (nats) return (await import("../../../stores/nats/store.ts")).natsStore(nats);
  return (await postgresStoreOf(flags)) ?? sqliteStore(resolveSettings({ storePath: flags.store }).storePath);
}

/** The one place where commands open a runtime. With no agents, it takes over no run. */
export async function withRuntime<Result>(
  flags: StoreFlags,
  agents: readonly Runnable[],
  work: (runtime: Runtime) => Promise<Result>,
  serving?: { readonly scopes: readonly string[] | undefined },
): Promise<Result> {
  checkStoreFlags(flags);
  const workers = workersOf(flags);
  const nats = await natsOptionsOf(flags);
  const parts = nats && (await import("./nats-parts.ts")).natsParts(nats, agents, serving);
  const { inspector: inspect, readsOnly } = flags;
  // Settings are logged, and a URL may hold a password.
  const storePath = isPostgresUrl(flags.store) ? undefined : flags.store;
  const given = parts?.store ?? (await storeOf(flags));
  const store: Store = { open: (options) => given.open({ ...options, readsOnly }) };
  const { schedules, ...always } = flags.file === undefined ? {} : await loadRuntimeOptions(flags.file);
  const fromFile = flags.firesSchedules ? { ...always, schedules } : always;
  const runtime = await createRuntime({ ...fromFile, agents, ...parts, store, storePath, workers, inspect });
  try {
    return await work(runtime);
  } finally {
    await runtime.close();
  }
}

/**
 * All that a run of the chosen agent may need from its file, with their models checked. A workflow is taken to need
 * all of it. A tool or a task seldom starts a run, so for those an agent that could not run here is left out.
 */
export async function agentsFor(
  file: string,
  chosen: readonly Runnable[],
  model: string | undefined,
  flags: StoreFlags,
): Promise<Runnable[]> {
  for (const agent of chosen) checkModel(agent, model, flags);
  const needsAll = [...register(chosen).values()].some(({ kind }) => kind === "workflow");
  const agents = [...chosen];
  for (const companion of await loadCompanions(file, chosen)) {
    try {
      checkModel(companion, undefined, flags);
      const isReachable = flags.nats !== undefined || ![...register([...agents, companion]).values()].some(isRemote);
      if (needsAll || isReachable) agents.push(companion);
    } catch (error) {
      if (needsAll) throw error;
    }
  }
  return agents;
}

/** Opens the store to work on one stored run, without taking it over or creating a store. It only reads, unless `flags` says otherwise. */
export function withStoredRun<Result>(
  flags: StoreFlags,
  id: string,
  work: (runtime: Runtime) => Promise<Result>,
): Promise<Result> {
  const absence = storeAbsence(flags);
  if (absence) throw new TroupeError("UNKNOWN_RUN", `There is no run "${id}". ${absence}`);
  return withRuntime({ readsOnly: true, ...flags }, [], work);
}

/** What to tell the user if the store does not exist. */
export function storeAbsence(flags: StoreFlags): string | undefined {
  checkStoreFlags(flags);
  if (flags.nats !== undefined || isPostgresUrl(flags.store)) return undefined;
  const { storePath } = resolveSettings({ storePath: flags.store });
  return existsSync(storePath)
    ? undefined
    : `No store is at ${storePath}: if yours is elsewhere, pass --store or --nats.`;
}

/** The options that lead another command to the same store. They hold no secret. */
export function storeOptions({ store, schema, nats, namespace, creds }: StoreFlags): string[] {
  const options = { store: shownStore(store), schema, nats: nats && shownServers(nats).join(","), namespace, creds };
  return Object.entries(options).flatMap(([name, value]) => (value === undefined ? [] : [`--${name}`, value]));
}

export function noteMissingSecrets(flags: StoreFlags): void {
  if (hasNatsSecrets(flags))
    note("The URL's credentials are left out. Set NATS_USER and NATS_PASSWORD, or NATS_TOKEN.", "dim");
  if (shownStore(flags.store) !== flags.store) note("The URL's password is left out. Set PGPASSWORD.", "dim");
}
