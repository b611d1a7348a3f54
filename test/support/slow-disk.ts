import Sqlite from "better-sqlite3";

const countTo = (rows: number) =>
  `SELECT count(*) FROM (WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${rows}) SELECT i FROM n)`;

/** Makes one append in `every` hold the thread that commits it for about `ms`, as the fsync of a slow disk does. */
export function slowDown(file: string, ms: number, every = 1) {
  const db = new Sqlite(file);
  const began = performance.now();
  db.prepare(countTo(200_000)).get();
  const rows = Math.round((200_000 * ms) / (performance.now() - began));
  db.exec(`CREATE TRIGGER slow AFTER INSERT ON commits WHEN NEW.head % ${every} = 0 BEGIN ${countTo(rows)}; END`);
  db.close();
}
