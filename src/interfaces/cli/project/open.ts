import type { Inspect, Store } from "../../../../actors/index.ts";
import { TroupeError } from "../../../../machines/error.ts";
import type { Runnable } from "../../../base/runnable.ts";
import { resolveSettings } from "../../../base/settings.ts";
import { createRuntime, type Runtime } from "../../../runtime/runtime.ts";
import { loadRuntimeOptions } from "./agent-file.ts";
import { natsOptionsOf } from "./nats-flags.ts";
import { isPostgresUrl } from "./postgres-flags.ts";
import { checkStoreFlags, describeMissingStore, type StoreFlags, storeOf } from "./store-flags.ts";

/** The flags of every command that executes runs. */
export interface RuntimeFlags extends StoreFlags {
  readonly workers?: string;
}

/** What a command does to its store. Reading never migrates an older format, and only `create` makes a new store. */
type Access = "read" | "change" | "create";

/** What a command needs of its runtime, beside what the user's flags say. */
interface Setup {
  /** Default: `create`. */
  readonly access?: Access;
  /** Without any, the runtime takes over no run. */
  readonly agents?: readonly Runnable[];
  /** The agent file, whose `runtimeOptions` the runtime takes. */
  readonly file?: string;
  /** For a command that stays up. */
  readonly firesSchedules?: boolean;
  /** With `--nats`, remote callers are served, and may ask for these scopes. */
  readonly serving?: { readonly scopes: readonly string[] | undefined };
  readonly inspect?: Inspect;
}

export function workersOf({ workers }: RuntimeFlags): number {
  if (workers === undefined) return resolveSettings({}).workers;
  if (/^\d+$/.test(workers)) return Number(workers);
  throw new TroupeError("INVALID_OPTION", "--workers must be a whole number, such as 16.");
}

/** The one place where commands open a runtime. */
export async function withRuntime<Result>(
  flags: RuntimeFlags,
  { access = "create", agents = [], file, firesSchedules, serving, inspect }: Setup,
  work: (runtime: Runtime) => Promise<Result>,
): Promise<Result> {
  checkStoreFlags(flags);
  const workers = workersOf(flags);
  const nats = await natsOptionsOf(flags);
  const transport = nats && (await import("./nats-transport.ts")).transportFor(nats, agents, serving);
  const store = await storeWith(access, flags);
  // Settings are logged, and a URL may hold a password.
  const storePath = isPostgresUrl(flags.store) ? undefined : flags.store;
  const { schedules, ...always } = file === undefined ? {} : await loadRuntimeOptions(file);
  const fromFile = firesSchedules ? { ...always, schedules } : always;
  const runtime = await createRuntime({ ...fromFile, agents, store, transport, storePath, workers, inspect });
  try {
    return await work(runtime);
  } finally {
    await runtime.close();
  }
}

async function storeWith(access: Access, flags: StoreFlags): Promise<Store> {
  const store = await storeOf(flags);
  return {
    async open(options) {
      const openToRead = (): ReturnType<Store["open"]> => store.open({ ...options, readsOnly: true });
      if (access === "read") return openToRead();
      // Reading fails if the schema holds no store, where opening it to write would make an empty one.
      if (access === "change" && isPostgresUrl(flags.store)) await (await openToRead()).close();
      return store.open(options);
    },
  };
}

/** Opens the store to work on one stored run, without taking that run over. */
export function withStoredRun<Result>(
  flags: StoreFlags,
  id: string,
  access: Exclude<Access, "create">,
  work: (runtime: Runtime) => Promise<Result>,
): Promise<Result> {
  const missing = describeMissingStore(flags);
  if (missing) throw new TroupeError("UNKNOWN_RUN", `There is no run "${id}". ${missing}`);
  return withRuntime(flags, { access }, work);
}
