import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { addUsage, NO_USAGE, type Store, type StoreConnection, toRun, type Usage } from "../../../../actors/index.ts";
import { isTroupeError, messageOf } from "../../../../machines/error.ts";
import { presenter } from "../../../agents/presenter.ts";
import { codec } from "../../../base/codec.ts";
import type { Runnable } from "../../../base/runnable.ts";
import { resolveSettings, type Settings } from "../../../base/settings.ts";
import * as shapes from "../../../base/shapes.ts";
import { validate, withoutUndefined } from "../../../base/validate.ts";
import { type ListOptions, listOptionsSchema } from "../../../runtime/queries/options.ts";
import { listRuns, type RunSource } from "../../../runtime/queries/runs.ts";
import { mapConcurrently } from "./map-concurrently.ts";
import { PastLogs } from "./past-logs.ts";
import { readStoredRun, type StoredRun, toPastRun, usageOf } from "./past-run.ts";
import { type CallChange, ReplayRun } from "./replay-run.ts";
import { Sandboxes } from "./sandboxes.ts";

export interface ReplayOptions {
  /** It is only read. */
  readonly store: Store;
  readonly agent: Runnable;
  /** What a workflow runs by `context.run`. */
  readonly callees?: readonly Runnable[];
  /** Ids, or `list`'s filters, in which `limit` is for all pages. By default, the agent's root runs that succeeded. */
  readonly runs?: ListOptions | readonly string[];
  /** `stored` reuses the old replies, and asks no model. `live` by default. */
  readonly models?: "live" | "stored";
  /** Says whether two answers that are not equal mean the same. */
  sameAnswer?(before: unknown, after: unknown): boolean | Promise<boolean>;
  /** How many runs work at once. 4 by default. */
  readonly concurrency?: number;
  /** Those that the runtime was given in code, such as `models`. */
  readonly settings?: Partial<Settings>;
  onResult?(result: ReplayResult): void;
}

/** A run, as it was or as it would be. */
export interface ReplaySide {
  readonly output: unknown;
  /** Without what a replay does not do again: memory's jobs, summaries, remote agents, and runs that a tool started. */
  readonly usage: Usage;
}

export interface ReplayResult {
  readonly id: string;
  readonly verdict: "same" | "answer_changed" | "calls_changed" | "failed";
  readonly before?: ReplaySide | undefined;
  /** It stops at the first call that differs, and then has no output. */
  readonly after?: ReplaySide;
  /** For `calls_changed`. */
  readonly call?: CallChange;
  /** For `failed`. */
  readonly reason?: string;
}

export interface ReplayReport {
  readonly results: readonly ReplayResult[];
  /** After less before, over the runs that reached an answer. */
  readonly usageChange: Usage;
}

const optionsSchema = z.strictObject({
  store: shapes.having("open", "must be a store, such as sqliteStore(path)"),
  agent: shapes.runnable,
  callees: z.array(shapes.runnable).optional(),
  runs: listOptionsSchema.optional(),
  models: z.enum(["live", "stored"]).optional(),
  sameAnswer: shapes.fn.optional(),
  concurrency: shapes.count.optional(),
  settings: z.looseObject({}).optional(),
  onResult: shapes.fn.optional(),
});

const withIdsSchema = optionsSchema.extend({ runs: z.array(shapes.runId) });

/** How many runs are read ahead. */
const PAGE_SIZE = 50;

/** What all the runs of one replay share. */
interface Replaying {
  readonly options: ReplayOptions;
  readonly store: StoreConnection;
  readonly logs: PastLogs;
  readonly sandboxes: Sandboxes;
}

/** Puts stored runs to new code. No tool, task, step or `notify` runs: a call that the old run made gets its result. */
export async function replay(options: ReplayOptions): Promise<ReplayReport> {
  validate(Array.isArray(options?.runs) ? withIdsSchema : optionsSchema, options, "INVALID_OPTION", "replay");
  const settings = resolveSettings(options.settings ?? {});
  const sandboxes = new Sandboxes(options.agent, options.callees ?? [], settings);
  let store: StoreConnection | undefined;
  try {
    const { log } = sandboxes;
    store = await options.store.open({ owner: randomUUID(), leaseMs: settings.leaseMs, log, readsOnly: true });
    const results = await replayAll({ options, store, logs: new PastLogs(store), sandboxes });
    return { results, usageChange: usageChangeOf(results) };
  } finally {
    await Promise.all([store?.close(), sandboxes.close()]);
  }
}

function usageChangeOf(results: readonly ReplayResult[]): Usage {
  const answered = results.filter(({ verdict }) => verdict === "same" || verdict === "answer_changed");
  const sumOf = (side: "before" | "after"): Usage =>
    answered.reduce((sum, result) => addUsage(sum, result[side]?.usage ?? NO_USAGE), NO_USAGE);
  const [before, after] = [sumOf("before"), sumOf("after")];
  const { costUsd, ...change } = addUsage(after, before, -1);
  // A model whose price is not known is not free.
  return before.costUsd === undefined || after.costUsd === undefined ? change : { ...change, costUsd };
}

function replayAll(replaying: Replaying): Promise<ReplayResult[]> {
  const { agent, runs = {}, concurrency = 4, onResult } = replaying.options;
  const given = Array.isArray(runs)
    ? runs
    : listed(replaying, { agent: agent.name, status: "SUCCEEDED", roots: true, ...withoutUndefined(runs) });
  return mapConcurrently<string | StoredRun, ReplayResult>(given, concurrency, async (run) => {
    const id = typeof run === "string" ? run : run.state.id;
    const result = await replayOne(run, replaying).catch((error): ReplayResult => {
      if (isTroupeError(error) && error.code === "STORE_FAILED") throw error;
      return { id, verdict: "failed", reason: messageOf(error) };
    });
    onResult?.(result);
    return result;
  });
}

/** Listing reads each journal, which is kept so that it is read only once. */
async function* listed({ store, sandboxes }: Replaying, options: ListOptions): AsyncIterable<StoredRun> {
  let { cursor, limit: left = Number.POSITIVE_INFINITY } = options;
  do {
    const read = new Map<string, StoredRun>();
    const get: RunSource["executor"]["get"] = async ({ id }) => {
      const stored = await readStoredRun(store, id);
      read.set(id, stored);
      return toRun(stored.state, presenter);
    };
    const query = listOptionsSchema.parse({ ...options, cursor, limit: Math.min(left, PAGE_SIZE) });
    const page = await listRuns(query, { supervisor: { store, log: sandboxes.log }, executor: { get } });
    for (const { id } of page.runs) yield read.get(id) as StoredRun;
    left -= page.runs.length;
    cursor = page.cursor;
  } while (cursor !== undefined && left > 0);
}

async function replayOne(
  given: string | StoredRun,
  { options, store, logs, sandboxes }: Replaying,
): Promise<ReplayResult> {
  const stored = typeof given === "string" ? await readStoredRun(store, given) : given;
  const { id, created, standing, output } = stored.state;
  if (standing.stage.name !== "SUCCEEDED") throw new Error(`It cannot be replayed: it is ${standing.stage.name}.`);
  if (created.parent) throw new Error("It cannot be replayed: it is a child, so replay its root.");

  const past = await toPastRun(store, stored);
  const trial = new ReplayRun(sandboxes, past, logs, options.models === "stored");
  const run = await trial.run();
  const { own: _, ...usage } = run.usage;
  const before = { output: codec.decode(output), usage: usageOf(past) };
  const after = { output: run.output, usage: addUsage(usage, trial.inheritedUsage, -1) };
  const sides = { id, before, after };
  if (trial.change) return { ...sides, verdict: "calls_changed", call: trial.change };
  const reason = trial.problem ?? run.error?.message;
  if (reason !== undefined) return { ...sides, verdict: "failed", reason };
  const isSame =
    isDeepStrictEqual(before.output, after.output) || (await options.sameAnswer?.(before.output, after.output));
  if (isSame === true) return { id, verdict: "same", before, after };
  return trial.gap ? { ...sides, verdict: "failed", reason: trial.gap } : { ...sides, verdict: "answer_changed" };
}
