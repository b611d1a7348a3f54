import { z } from "zod";
import { readRun } from "../../actors/journal/read-run.ts";
import { addressOf, type LogAddress, SharedLog } from "../../actors/journal/shared-log.ts";
import type { StoreConnection } from "../../actors/journal/store.ts";
import { type SessionKey, sessionAddress } from "../../actors/sessions/sessions.ts";
import type { RunState } from "../../actors/state/run-state.ts";
import type { Supervisor } from "../../actors/supervisor.ts";
import { TroupeError, unless } from "../../machines/error.ts";
import { Shelf } from "../cache/shelf.ts";
import type { Provenance } from "../memory/long-term/memory.ts";
import { identifier, runId } from "../run-options.ts";
import type { Collections } from "../search/collections.ts";
import { keySchema } from "../sessions/reader.ts";
import type { Settings } from "../settings.ts";
import type { ResultCache } from "../tools/result-cache.ts";
import { validate } from "../validate.ts";
import { eraseMemories } from "./memories.ts";
import { type Forgotten, Purge, type PurgeOptions } from "./purge.ts";
import { pagesOf } from "./survey.ts";
import { eraseTurns } from "./turns.ts";

export interface ForgetOptions {
  /** Says what would be deleted, and changes nothing. */
  readonly dryRun?: boolean | undefined;
}

export interface PruneOptions extends ForgetOptions {
  /** How long ago a run must have ended. The `retentionMs` setting by default. */
  readonly olderThanMs?: number | undefined;
}

export interface ForgetParts {
  readonly supervisor: Supervisor;
  readonly settings: Settings;
  readonly collections: Collections;
  readonly toolResults: ResultCache;
}

const optionsSchema = z.strictObject({ dryRun: z.boolean().optional() });
const pruneSchema = optionsSchema.extend({ olderThanMs: z.number().nonnegative().optional() });

/** Deletes what is stored, for good. What is still in use is left, and listed in `kept` with the reason. */
export class Forget {
  readonly #parts: ForgetParts;
  readonly #store: StoreConnection;

  constructor(parts: ForgetParts) {
    this.#parts = parts;
    this.#store = parts.supervisor.store;
  }

  /** Deletes a run with its descendants, its turn in its session, its cached answer and the memories that it gave. */
  async run(id: string, options: ForgetOptions = {}): Promise<Forgotten> {
    validate(runId, id, "INVALID_OPTION", "The run's id");
    const alsoErase = (tree: readonly RunState[]): Promise<void> =>
      this.#eraseMemories(tree[0]?.created.userId, (from) => tree.some((run) => run.id === from.runId));
    return this.#purge(options, { alsoErase }, async (purge) => {
      const read = this.#parts.supervisor.visit(id, (journal) => journal.sync().then(() => journal.state));
      const run = await read.catch(unless("RUN_PRUNED"));
      const parent = run && (await purge.parentOf(run));
      if (!parent) return purge.take([id]);
      const root = run?.created.parent?.root ?? parent;
      purge.report.kept.push({ id, reason: `it is a part of run "${root}", and goes only with it` });
    });
  }

  /** Deletes a session's runs, history, state and metadata, and the memories that it gave. */
  async session(key: SessionKey, options: ForgetOptions = {}): Promise<Forgotten> {
    const { userId, sessionId } = validate(keySchema, key, "INVALID_OPTION", "The session");
    return this.#purge(options, { userId }, async (purge) => {
      // Its log does not name the runs that it turned away.
      const isIn = ({ created }: RunState): boolean => created.userId === userId && created.sessionId === sessionId;
      for await (const ids of pagesOf(this.#store, { userId })) await purge.take(ids, isIn);
      if (options.dryRun) return;
      await this.#emptySession(sessionAddress(key), purge.report);
      await this.#eraseMemories(userId, (from) => from.sessionId === sessionId);
    });
  }

  /** Deletes a user's runs, sessions, memories and cached answers, and this runtime's cached tool results for them. */
  async user(userId: string, options: ForgetOptions = {}): Promise<Forgotten> {
    validate(identifier, userId, "INVALID_OPTION", "The user's id");
    return this.#purge(options, { userId }, async (purge) => {
      for await (const ids of pagesOf(this.#store, { userId })) await purge.take(ids);
      if (options.dryRun) return;
      for await (const ids of pagesOf(this.#store, { kind: "session", userId }))
        await Promise.all(ids.map((id) => this.#emptySession(addressOf(id), purge.report)));
      for (const kind of ["memory", "cache"] as const) {
        for await (const ids of pagesOf(this.#store, { kind, userId }))
          await Promise.all(ids.map((id) => this.#empty(id)));
      }
      await this.#parts.toolResults.forget(userId);
    });
  }

  /** Deletes the runs that ended long enough ago, and cached answers that have expired. Memories stay. */
  async old(options: PruneOptions = {}): Promise<Forgotten> {
    const { olderThanMs = this.#parts.settings.retentionMs, dryRun } = validate(
      pruneSchema,
      options,
      "INVALID_OPTION",
      "prune",
    );
    if (olderThanMs === null) {
      throw new TroupeError("INVALID_OPTION", "Pruning needs an age: pass olderThanMs, or set retentionMs.");
    }
    const cutOff = Date.now() - olderThanMs;
    return this.#purge({ dryRun }, {}, async (purge) => {
      for await (const ids of pagesOf(this.#store, {})) {
        // Pages are in order of creation, so one whose last run is young need not be read.
        const last = await readRun(this.#store, ids.at(-1) as string).catch(unless("UNREADABLE_RUN"));
        if (!last || last.created.at <= cutOff) await purge.take(ids, ({ updatedAt }: RunState) => updatedAt <= cutOff);
      }
      if (!dryRun) await eraseExpiredAnswers(this.#store);
    });
  }

  async #purge(options: ForgetOptions, scope: PurgeOptions, work: (purge: Purge) => Promise<void>): Promise<Forgotten> {
    const { dryRun } = validate(optionsSchema, options, "INVALID_OPTION", "forget");
    const purge = new Purge(this.#parts.supervisor, { ...scope, dryRun });
    await work(purge);
    if (!dryRun) await this.#store.scrub?.();
    return purge.report;
  }

  #eraseMemories(userId: string | undefined, goes: (from: Provenance) => boolean): Promise<void> {
    return eraseMemories(this.#store, this.#parts.collections, userId, goes);
  }

  /** A store may have dropped a run by itself, and left its turn. */
  #emptySession(address: LogAddress, { kept }: Forgotten): Promise<void> {
    return eraseTurns(this.#store, address, (run) => !kept.some(({ id }) => id === run));
  }

  async #empty(id: string): Promise<void> {
    await new SharedLog(this.#store, addressOf(id), () => ({ apply() {} })).replace(() => []);
    this.#parts.collections.drop(id);
  }
}

export async function eraseExpiredAnswers(store: StoreConnection): Promise<void> {
  for await (const ids of pagesOf(store, { kind: "cache" })) {
    await Promise.all(ids.map((id) => new Shelf(store, addressOf(id)).erase()));
  }
}
