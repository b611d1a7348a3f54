import { existsSync } from "node:fs";
import { TroupeError } from "../../machines/error.ts";
import { chosenModel } from "../models/choice.ts";
import { isAgent, register } from "../registry.ts";
import type { Runnable } from "../runnable.ts";
import { createRuntime, type Runtime } from "../runtime.ts";
import { resolveSettings } from "../settings.ts";

/** The options of every command that opens a runtime. */
export interface StoreFlags {
  readonly store?: string;
  readonly json?: boolean;
}

/** A run that reaches a model with no key fails for good, so that is found out before any run is touched. */
export function checkModel(root: Runnable, override: string | undefined): void {
  for (const agent of [...register([root]).values()].filter(isAgent)) {
    const model = (agent === root ? override : undefined) ?? agent.model;
    if (typeof model !== "function") chosenModel(model).check?.();
    agent.parserModel?.check?.();
  }
}

/** The one place where commands open a runtime. With no agents, it takes over no run. */
export async function withRuntime<Result>(
  flags: StoreFlags,
  agents: readonly Runnable[],
  work: (runtime: Runtime) => Promise<Result>,
): Promise<Result> {
  const runtime = await createRuntime({ agents, storePath: flags.store });
  try {
    return await work(runtime);
  } finally {
    await runtime.close();
  }
}

/** Opens the store to work on one stored run, without taking it over or creating a store. */
export function withStoredRun<Result>(
  flags: StoreFlags,
  id: string,
  work: (runtime: Runtime) => Promise<Result>,
): Promise<Result> {
  const absence = storeAbsence(flags);
  if (absence) throw new TroupeError("UNKNOWN_RUN", `There is no run "${id}". ${absence}`);
  return withRuntime(flags, [], work);
}

/** What to tell the user if the store does not exist. */
export function storeAbsence({ store }: StoreFlags): string | undefined {
  const { storePath } = resolveSettings({ storePath: store });
  return existsSync(storePath) ? undefined : `No store is at ${storePath}: if yours is elsewhere, pass --store.`;
}

/** The options that lead another command to the same store. */
export function storeOptions({ store }: StoreFlags): string[] {
  return store === undefined ? [] : ["--store", store];
}
