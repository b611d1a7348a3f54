import type { Head, JournalKind, StoreConnection } from "../../../actors/index.ts";
import { BLOCK_MS, whenFree } from "./database.ts";

const PAGE_SIZE = 200;

/** What a copy needs to know of a SQLite store, beyond what any store tells. */
export interface Inventory {
  readonly total: number;
  readonly kinds: readonly JournalKind[];
  /** The ids of journals of every kind, oldest first. */
  pages(): AsyncIterable<string[]>;
  /** Whether any other runtime has the store open, or has written to it since the inventory was taken. */
  isInUse(): Promise<boolean>;
  close(): void;
}

/** `connection` has the same file open, as `owner`. */
export async function inventoryOf(path: string, connection: StoreConnection, owner: string): Promise<Inventory> {
  const { default: Driver } = await import("better-sqlite3");
  const db = new Driver(path, { readonly: true, timeout: BLOCK_MS });
  const all = <Row>(text: string, ...values: unknown[]): Promise<Row[]> =>
    whenFree(() => db.prepare(text).all(...values) as Row[]);
  const latest = async (): Promise<Head | undefined> =>
    (await all<{ head: Head }>("SELECT max(head) AS head FROM commits"))[0]?.head;
  const head = await latest();
  const counts = await all<{ kind: JournalKind; count: number }>(
    "SELECT kind, count(*) AS count FROM runs GROUP BY kind",
  );
  return {
    total: counts.reduce((sum, { count }) => sum + count, 0),
    kinds: counts.map(({ kind }) => kind),
    async *pages() {
      for (let after: number | undefined = 0; after !== undefined; ) {
        const page: { key: number; id: string }[] = await all(
          "SELECT key, id FROM runs WHERE key > ? ORDER BY key LIMIT ?",
          after,
          PAGE_SIZE,
        );
        yield page.map(({ id }) => id);
        after = page[PAGE_SIZE - 1]?.key;
      }
    },
    async isInUse() {
      const others = await all<{ owner: string }>("SELECT owner FROM leases WHERE owner <> ?", owner);
      const presences = await Promise.all(others.map((other) => connection.presenceOf(other.owner)));
      return presences.some((presence) => presence !== "gone") || (await latest()) !== head;
    },
    close: () => void db.close(),
  };
}
