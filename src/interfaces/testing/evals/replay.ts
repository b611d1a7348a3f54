import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { addUsage, NO_USAGE, type Run, type Store, type Usage } from "../../../../actors/index.ts";
import { messageOf } from "../../../../machines/error.ts";
import type { Runnable } from "../../../base/runnable.ts";
import * as shapes from "../../../base/shapes.ts";
import { validate } from "../../../base/validate.ts";
import { type ListOptions, listOptionsSchema } from "../../../runtime/queries/options.ts";
import { isAgent, register } from "../../../runtime/registry.ts";
import { createRuntime, Runtime } from "../../../runtime/runtime.ts";
import { mapConcurrently } from "./isolated-run.ts";
import { readPastRun } from "./past-run.ts";
import { type CallChange, ReplayRun } from "./replay-run.ts";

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
  onResult?(result: ReplayResult): void;
}

/** A run, as it was or as it would be. */
export interface ReplaySide {
  readonly output: unknown;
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
  runs: z.union([z.array(shapes.runId), listOptionsSchema]).optional(),
  models: z.enum(["live", "stored"]).optional(),
  sameAnswer: shapes.fn.optional(),
  concurrency: shapes.count.optional(),
  onResult: shapes.fn.optional(),
});

/** Puts stored runs to new code. No tool, task, step or `notify` runs: a call that the old run made gets its result. */
export async function replay(options: ReplayOptions): Promise<ReplayReport> {
  validate(optionsSchema, options, "INVALID_OPTION", "replay");
  const { store, agent, runs = {}, concurrency = 4 } = options;
  // With no agents, it takes no run over.
  const reader = await createRuntime({ store: { open: (given) => store.open({ ...given, readsOnly: true }) } });
  try {
    const ids = Array.isArray(runs)
      ? runs
      : listed(reader, { agent: agent.name, status: "SUCCEEDED", roots: true, ...runs });
    const results = await mapConcurrently<string, ReplayResult>(ids, concurrency, async (id) => {
      const result = await replayOne(id, reader, options);
      options.onResult?.(result);
      return result;
    });
    let usageChange = NO_USAGE;
    for (const { verdict, before, after } of results)
      if (before && after && (verdict === "same" || verdict === "answer_changed"))
        usageChange = addUsage(addUsage(usageChange, after.usage), before.usage, -1);
    return { results, usageChange };
  } finally {
    await reader.close();
  }
}

async function* listed(reader: Runtime, { limit, cursor, ...filters }: ListOptions): AsyncIterable<string> {
  let left = limit ?? Number.POSITIVE_INFINITY;
  do {
    const page = await reader.list({ ...filters, cursor, limit: Math.min(left, 100) });
    for (const { id } of page.runs) yield id;
    left -= page.runs.length;
    cursor = page.cursor;
  } while (cursor !== undefined && left > 0);
}

function sideOf({ output, usage: { own, ...usage } }: Run): ReplaySide {
  return { output, usage };
}

async function replayOne(id: string, reader: Runtime, options: ReplayOptions): Promise<ReplayResult> {
  const agents = [options.agent, ...(options.callees ?? [])] as const;
  let before: ReplaySide | undefined;
  try {
    const old = await reader.get(id);
    before = sideOf(old);
    const obstacle = obstacleTo(old, agents);
    if (obstacle) return { id, verdict: "failed", before, reason: `It cannot be replayed: ${obstacle}.` };

    const source = Runtime.supervisorOf(reader);
    const trial = new ReplayRun(await readPastRun(source, id), options.models === "stored");
    const { run, change } = await trial.run(agents, source.store);
    const sides = { id, before, after: sideOf(run) };
    if (change) return { ...sides, verdict: "calls_changed", call: change };
    const reason = trial.problem ?? run.error?.message;
    if (reason !== undefined) return { ...sides, verdict: "failed", reason };
    const isSame = isDeepStrictEqual(old.output, run.output) || (await options.sameAnswer?.(old.output, run.output));
    return { ...sides, verdict: isSame === true ? "same" : "answer_changed" };
  } catch (error) {
    return { id, verdict: "failed", before, reason: messageOf(error) };
  }
}

function obstacleTo({ status, parentId }: Run, agents: readonly Runnable[]): string | undefined {
  if (status !== "SUCCEEDED") return `it is ${status}`;
  if (parentId !== undefined) return "it is a child, so replay its root";
  const unfit = [...register(agents).values()].filter(isAgent).find(({ memory, policies }) => memory || policies);
  return unfit && `"${unfit.name}" has ${unfit.memory ? "long-term memory" : "policies"}`;
}
