import { randomUUID } from "node:crypto";
import { type Program, type RunState, readRun, type Store, versionedName } from "../../actors/index.ts";
import { type ErrorInfo, isTroupeError, messageOf, TroupeError } from "../../machines/error.ts";
import type { RunStatus } from "../../machines/run.ts";
import { codec } from "../base/codec.ts";
import { defaultLogger } from "../base/logger.ts";
import type { Runnable } from "../base/runnable.ts";
import { resolveSettings } from "../base/settings.ts";
import { screenTools, servicesFor } from "./assemble.ts";
import { unfinishedIds } from "./queries/pages.ts";
import { isAgent, isRemote, programsOf, register } from "./registry.ts";

/** An unfinished run that some code could not continue. Of one that cannot be read, only the id is known. */
export interface StrandedRun {
  readonly id: string;
  readonly agent?: string;
  readonly version?: string | undefined;
  readonly status?: RunStatus;
  readonly reason: ErrorInfo;
}

/** Puts every unfinished run of a store to these agents' code. It takes no lease, writes nothing, and calls no model, tool or step. */
export async function checkRuns(
  agents: readonly Runnable[],
  store: Store,
): Promise<{ checked: number; stranded: StrandedRun[] }> {
  const named = register(agents);
  const settings = resolveSettings({});
  const log = defaultLogger(settings.logLevel);
  await screenTools([...named.values()].filter(isAgent), settings, log);
  const remotes = new Set([...named.values()].filter(isRemote).map(({ name }) => name));
  const connection = await store.open({ owner: randomUUID(), leaseMs: settings.leaseMs, log, readsOnly: true });
  try {
    const programs = programsOf(named, settings, servicesFor([], connection, settings, log));
    const ids = await unfinishedIds(connection);
    const stranded: StrandedRun[] = [];
    for (const id of ids) {
      let run: RunState | undefined;
      try {
        run = await readRun(connection, id);
        // Any code can finish a run that is ending.
        if (run && !run.isOver) await checkRun(run, programs, remotes);
      } catch (error) {
        if (isTroupeError(error) && error.code === "STORE_FAILED") throw error;
        const reason = { code: isTroupeError(error) ? error.code : "CODE_CHANGED", message: messageOf(error) };
        const { agent, version } = run?.created ?? {};
        stranded.push({ id, agent, version, status: run?.standing.stage.name, reason });
      }
    }
    return { checked: ids.size, stranded };
  } finally {
    await connection.close();
  }
}

async function checkRun(
  run: RunState,
  programs: ReadonlyMap<string, Program>,
  remotes: ReadonlySet<string>,
): Promise<void> {
  const { agent, version } = run.created;
  const program = programs.get(versionedName(run.created));
  if (!program && programs.has(agent))
    throw new TroupeError("UNKNOWN_VERSION", `It needs version "${version}" of "${agent}". Keep that one listed.`);
  if (!program) throw new TroupeError("UNKNOWN_AGENT", `It needs the agent "${agent}", which this code lacks.`);
  // A child in this store is checked as a run of its own.
  for (const child of run.family.children.values()) {
    if (child.isRemote && child.status !== "ended" && !remotes.has(child.agent))
      throw new TroupeError("UNKNOWN_AGENT", `It waits for the remote agent "${child.agent}", which this code lacks.`);
  }
  program.check(run);
  await program.rehearse?.(run);
  await program.checkWakes?.(run);
  // An approval that could no longer be given as it was asked for holds the run up too.
  for (const asked of run.open())
    if (asked.question.kind === "approval") await program.checkAnswer(asked, codec.encode({ approve: true }, ""), run);
}
