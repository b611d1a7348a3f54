import { z } from "zod";
import {
  addressOf,
  type JournalKind,
  type LogAddress,
  logIdOf,
  Outbox,
  type SessionKey,
  SharedLog,
  type StoreConnection,
  type Supervisor,
  sessionAddress,
  sessionLedgerAddress,
  type Whose,
} from "../../../actors/index.ts";
import { isTroupeError, messageOf, TroupeError, unless } from "../../../machines/error.ts";
import type { Settings } from "../../base/settings.ts";
import { identifier, runId } from "../../base/shapes.ts";
import { validate } from "../../base/validate.ts";
import { AnswerCache } from "../../features/cache/answer-cache.ts";
import type { Provenance } from "../../features/memory/memory.ts";
import { sessionKeySchema } from "../../features/sessions/reader.ts";
import type { Collections } from "../../search/collections.ts";
import type { ResultCache } from "../../tools/result-cache.ts";
import { idsOf, pagesOf } from "../queries/pages.ts";
import { type Outline, readOutline } from "./outline.ts";
import { type Forgotten, Purge, type PurgeOptions } from "./purge.ts";
import { eraseUsage } from "./tombstone.ts";
import { eraseTurns } from "./turns.ts";

export interface ForgetOptions {
  /** Says what would be deleted, and changes nothing. */
  readonly dryRun?: boolean | undefined;
}

export interface ForgetSessionOptions extends ForgetOptions {
  /** Leaves its model calls in cost reports, as pruning does. */
  readonly keepUsage?: boolean | undefined;
}

export interface ForgetUserOptions extends ForgetOptions, Pick<Whose, "tenantId"> {}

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
const sessionSchema = optionsSchema.extend({ keepUsage: z.boolean().optional() });
const userSchema = optionsSchema.extend({ tenantId: identifier.optional() });
const pruneSchema = optionsSchema.extend({ olderThanMs: z.number().nonnegative().optional() });

/** Deletes what is stored, for good. What is still in use is left, and listed in `kept` with the reason. */
export class Forget {
  readonly #parts: ForgetParts;
  readonly #store: StoreConnection;

  /** @internal */
  constructor(parts: ForgetParts) {
    this.#parts = parts;
    this.#store = parts.supervisor.store;
  }

  /** Deletes a run with its descendants, its turn in its session, its cached answer and the memories that it gave. */
  async run(id: string, options: ForgetOptions = {}): Promise<Forgotten> {
    validate(runId, id, "INVALID_OPTION", "The run's id");
    // Through the supervisor, which knows of a run that it has yet to store, and of one that it turned away.
    const state = await this.#parts.supervisor.storedState(id).catch(unless("RUN_PRUNED"));
    const owner = { tenantId: state?.created.tenantId ?? null, userId: state?.created.userId ?? null };
    const alsoErase = (tree: readonly Outline[]): Promise<void> =>
      this.#eraseMemories(tree[0] ?? {}, (from) => tree.some((run) => run.id === from.runId));
    return this.#purge(options, { owner, values: "theirs", alsoErase }, async (purge) => {
      purge.takeRejected((run) => run.id === id);
      const run = await readOutline(this.#store, id);
      if (!run || !(await purge.hasParent(run))) return purge.take([id]);
      purge.report.kept.push({ id, reason: `it is a part of run "${run.parent?.root}", and goes only with it` });
    });
  }

  /** Deletes a session's runs, history, state and metadata, and the memories that it gave. */
  async session(key: SessionKey, options: ForgetSessionOptions = {}): Promise<Forgotten> {
    const { tenantId, userId, sessionId } = validate(sessionKeySchema, key, "INVALID_OPTION", "The session");
    const { dryRun, keepUsage } = validate(sessionSchema, options, "INVALID_OPTION", "forget");
    const owner = { tenantId: tenantId ?? null, userId: userId ?? null };
    const isIts = (run: Partial<SessionKey>): boolean =>
      run.tenantId === tenantId && run.userId === userId && run.sessionId === sessionId;
    return this.#purge({ dryRun }, { owner, values: "all", keepsUsage: keepUsage }, async (purge) => {
      purge.takeRejected(isIts);
      // Its log does not name the runs that it turned away.
      for await (const ids of pagesOf(this.#store, { ...owner, sessionId })) await purge.take(ids, isIts);
      if (dryRun) return;
      await this.#emptySession(sessionAddress(key), purge.report, keepUsage);
      // A run that is kept may still need to know which effects are unknown.
      if (purge.report.kept.length === 0) await this.#empty(logIdOf(sessionLedgerAddress(key, sessionId)));
      await this.#eraseMemories(key, (from) => from.sessionId === sessionId);
    });
  }

  /** Deletes a user's runs, sessions, memories and cached answers, and this runtime's cached tool results for them. */
  async user(userId: string, options: ForgetUserOptions = {}): Promise<Forgotten> {
    validate(identifier, userId, "INVALID_OPTION", "The user's id");
    const { tenantId, dryRun } = validate(userSchema, options, "INVALID_OPTION", "forget");
    return this.#forgetAll({ tenantId, userId }, { dryRun });
  }

  /** Deletes what `user` does for all of a tenant's users, and the tenant's other runs, its culture and its knowledge. */
  async tenant(tenantId: string, options: ForgetOptions = {}): Promise<Forgotten> {
    validate(identifier, tenantId, "INVALID_OPTION", "The tenant's id");
    return this.#forgetAll({ tenantId }, options);
  }

  /** Deletes the runs that ended long enough ago, and cached answers that have expired. Memories and usage stay. */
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
    return this.#purge({ dryRun }, { values: "outdated", keepsUsage: true }, async (purge) => {
      const untold = await new Outbox(this.#store).runs();
      const isOld = ({ id, updatedAt }: Outline): boolean => updatedAt <= cutOff && !untold.has(id);
      for await (const ids of pagesOf(this.#store, {})) {
        // Pages are in order of creation, so one whose last run is young need not be read.
        const last = await readOutline(this.#store, ids.at(-1) as string).catch(unless("UNREADABLE_RUN"));
        if (!last || last.createdAt <= cutOff) await purge.take(ids, isOld);
      }
      if (!dryRun) await eraseExpiredAnswers(this.#store);
    });
  }

  /** With no `userId`, it takes the whole tenant. */
  #forgetAll(whose: Whose, options: ForgetOptions): Promise<Forgotten> {
    const { tenantId, userId } = whose;
    const isTheirs = (one: Whose): boolean =>
      one.tenantId === tenantId && (userId === undefined || one.userId === userId);
    const owner = { tenantId: tenantId ?? null, userId };
    return this.#purge(options, { owner, values: "all" }, async (purge) => {
      purge.takeRejected(isTheirs);
      for await (const ids of pagesOf(this.#store, owner)) await purge.take(ids, isTheirs);
      if (options.dryRun) return;
      for await (const ids of pagesOf(this.#store, { ...owner, kind: "pruned" }))
        await Promise.all(ids.map((id) => eraseUsage(this.#store, id, isTheirs)));
      for await (const id of this.#logsOf("session", whose)) await this.#emptySession(addressOf(id), purge.report);
      const ledgers = purge.report.kept.length === 0 ? (["effects"] as const) : [];
      for (const kind of ["memory", "cache", "knowledge", ...ledgers] as const) {
        for await (const id of this.#logsOf(kind, whose)) await this.#empty(id);
      }
      await this.#parts.toolResults.forget(isTheirs);
    });
  }

  async *#logsOf(kind: JournalKind, { tenantId, userId }: Whose): AsyncGenerator<string> {
    for await (const id of idsOf(this.#store, { kind, tenantId: tenantId ?? null, userId }))
      if (addressOf(id).tenantId === tenantId) yield id;
  }

  async #purge(options: ForgetOptions, scope: PurgeOptions, work: (purge: Purge) => Promise<void>): Promise<Forgotten> {
    const { dryRun } = validate(optionsSchema, options, "INVALID_OPTION", "forget");
    const purge = new Purge(this.#parts.supervisor, { ...scope, dryRun });
    try {
      await work(purge);
      if (!dryRun) await this.#parts.supervisor.relay.mailboxes?.sweep();
      if (!dryRun) await this.#store.scrub?.();
    } catch (error) {
      throw dryRun ? error : cutShort(error, purge.report);
    }
    return purge.report;
  }

  /** Erases a user's memories by where they came from, whichever agent has them. */
  async #eraseMemories(whose: Whose, isErased: (from: Provenance) => boolean): Promise<void> {
    // With no user there are no personal memories, and the list would be everyone's.
    if (whose.userId === undefined) return;
    for await (const id of this.#logsOf("memory", whose))
      await this.#parts.collections.of<Provenance>(addressOf(id)).erase(({ data }) => isErased(data));
  }

  /** A store may have dropped a run by itself, and left its turn. */
  #emptySession(address: LogAddress, { kept }: Forgotten, keepsUsage = false): Promise<void> {
    const ids = new Set(kept.map(({ id }) => id));
    return eraseTurns(this.#store, address, (run) => !ids.has(run), { values: "all", keepsUsage });
  }

  async #empty(id: string): Promise<void> {
    await new SharedLog(this.#store, addressOf(id), () => ({ apply() {} })).replace(() => []);
    this.#parts.collections.drop(id);
  }
}

export async function eraseExpiredAnswers(store: StoreConnection): Promise<void> {
  for await (const id of idsOf(store, { kind: "cache" })) await new AnswerCache(store, addressOf(id)).erase();
}

/** The error for a purge that has failed part of the way, with its report so far. */
function cutShort(cause: unknown, report: Forgotten): TroupeError & Forgotten {
  const message =
    `Deleting was cut short: ${messageOf(cause).replace(/\.$/, "")}. Runs deleted so far: ${report.deleted.length}. ` +
    "Call again once the store works. Deleting needs some room, so on a full disk free a little first.";
  return Object.assign(new TroupeError(isTroupeError(cause) ? cause.code : "STORE_FAILED", message, { cause }), report);
}
