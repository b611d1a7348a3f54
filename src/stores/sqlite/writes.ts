import type { Statement } from "better-sqlite3";
import type { Head, Summary } from "../../../actors/index.ts";
import type { ProcessMark } from "../processes.ts";
import type { Database } from "./database.ts";
import { type LeaseHolder, steadyNow } from "./lease.ts";
import { QueryIndex } from "./query-index.ts";

export interface Append {
  readonly id: string;
  readonly head: Head;
  readonly text: string;
  readonly summary: Summary | undefined;
  readonly replaces: boolean;
  readonly words: string | undefined;
  readonly calls: string | null;
}

/** All that changes an open store. Each blocks until it is on the disk, and takes and gives only plain data. */
export interface Writes {
  /** One transaction. Gives each append's new head, or nothing for one that came too late. */
  commit(group: readonly Append[]): (Head | undefined)[];
  /** Gives the time until which it now holds. With a length of 0, it ends the lease and keeps its row. */
  renewLease(lease: { owner: string; leaseMs: number; process: ProcessMark }): number;
  dropLease(owner: string): void;
  emptyLog(_: null): void;
}

export function prepareWrites(db: Database): Writes {
  const end = db.prepare("SELECT key, (SELECT max(head) FROM commits WHERE run = key) FROM runs WHERE id = ?").raw();
  // Prepared when first used, because a store of format 1 that is opened for reading lacks what they write to.
  let create: Statement | undefined;
  let update: Statement | undefined;
  let relabel: Statement | undefined;
  let insert: Statement | undefined;
  let index: QueryIndex | undefined;
  const erase = db.prepare("DELETE FROM commits WHERE run = ? AND head < ?");
  const drop = db.prepare("DELETE FROM leases WHERE owner = ?");

  const label = (id: string, key: number | undefined, summary: Summary, replaces: boolean): number => {
    const { status = null, owner = null, dueAt = null, rank = "", isWaiting = false } = summary;
    const changing = [status, owner, dueAt, rank, Number(isWaiting)];
    const { kind, agent, tenantId = null, userId = null, sessionId = null } = summary;
    const names = [kind, agent, tenantId, userId, sessionId];
    if (key === undefined) {
      const { version = null, createdAt = 0, isChild = false } = summary;
      create ??= db.prepare(
        `INSERT INTO runs (id, version, created_at, is_child, kind, agent, tenant_id, user_id, session_id,
         status, owner, due_at, rank, is_waiting) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
      );
      return Number(create.run(id, version, createdAt, Number(isChild), names, changing).lastInsertRowid);
    }
    update ??= db.prepare("UPDATE runs SET status = ?, owner = ?, due_at = ?, rank = ?, is_waiting = ? WHERE key = ?");
    update.run(changing, key);
    if (!replaces) return key;
    relabel ??= db.prepare(
      "UPDATE runs SET kind = ?, agent = ?, tenant_id = ?, user_id = ?, session_id = ? WHERE key = ?",
    );
    relabel.run(names, key);
    return key;
  };

  const write = ({ id, head, text, summary, replaces, words, calls }: Append): Head | undefined => {
    const [known, last] = (end.get(id) as [number, Head] | undefined) ?? [undefined, 0];
    if (last !== head) return undefined;
    const key = summary ? label(id, known, summary, replaces) : (known as number);
    insert ??= db.prepare("INSERT INTO commits (run, entries, calls) VALUES (?, ?, ?)");
    // In this order, so that no head is ever used twice.
    const next = Number(insert.run(key, text, calls).lastInsertRowid);
    index ??= new QueryIndex(db);
    if (replaces) {
      erase.run(key, next);
      index.erase(key);
    }
    index.add(key, next, words);
    return next;
  };

  return {
    commit: db.transaction((group: readonly Append[]) => group.map(write)).immediate,
    renewLease({ owner, leaseMs, process }) {
      const until = leaseMs && Date.now() + leaseMs;
      const holder: LeaseHolder = { ...process, renewedAt: steadyNow(), leaseMs };
      // Prepared only here, because a store of format 1 that is opened for reading lacks the last column.
      db.prepare("INSERT OR REPLACE INTO leases VALUES (?, ?, ?)").run(owner, until, JSON.stringify(holder));
      return until;
    },
    dropLease: (owner) => void drop.run(owner),
    emptyLog() {
      const isBlocked = db.pragma("wal_checkpoint(TRUNCATE)", { simple: true });
      if (isBlocked) throw Object.assign(new Error("another process is using it"), { code: "SQLITE_BUSY" });
    },
  };
}

export interface Write {
  readonly name: keyof Writes;
  readonly argument: unknown;
}

/** How a write went, in a form that can pass between threads. */
export interface WriteOutcome {
  readonly result?: unknown;
  readonly error?: { readonly code: unknown; readonly message: string };
  readonly ms: number;
}

export function applyWrite(writes: Writes, { name, argument }: Write): WriteOutcome {
  const began = performance.now();
  try {
    const result = writes[name](argument as never);
    return { result, ms: performance.now() - began };
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    return { error: { code, message }, ms: performance.now() - began };
  }
}
