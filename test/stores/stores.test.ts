import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import Sqlite from "better-sqlite3";
import { memoryStore, sqliteStore } from "troupe";
import { describe, expect, test } from "vitest";
import { ledgerWorld } from "../support/ledger-world.ts";
import { storeContract } from "../support/store-contract.ts";
import { scratchStorePath, start } from "../support/world.ts";

function runSql(path, sql) {
  new Sqlite(path).exec(sql).close();
}

describe("memoryStore", () => {
  storeContract(() => memoryStore());

  test.each([
    [{ maxRuns: 2 }, ["3", "2", "paused"]],
    [{ maxEntries: 1 }, ["3", "paused"]],
  ])("with %o it forgets the oldest ended runs, and never a paused one", async (limits, kept) => {
    const runtime = await ledgerWorld().here({ store: memoryStore(limits) });
    await runtime.run("desk", "gated", { id: "paused" });
    for (const id of ["1", "2", "3"]) await runtime.run("desk", "lookup", { id });

    expect((await runtime.list()).runs.map(({ id }) => id)).toEqual(kept);
    await expect(runtime.get("1")).rejects.toMatchObject({ code: "UNKNOWN_RUN" });
  });

  test("a bad limit is refused by name", () => {
    expect(() => memoryStore({ maxRuns: 0 })).toThrow(/maxRuns/);
  });
});

describe("sqliteStore", () => {
  storeContract(() => sqliteStore(scratchStorePath()));

  async function newerStore(path) {
    await (await start({ store: sqliteStore(path) })).close();
    runSql(path, "PRAGMA user_version = 99");
  }

  test.each([
    ["a newer format", newerStore, /format version 99/],
    ["another program's tables", (path) => runSql(path, "CREATE TABLE orders (id)"), /another program's/],
    ["another program's mark", (path) => runSql(path, "PRAGMA application_id = 7"), /another program's/],
    ["plain text", (path) => writeFileSync(path, "order,cents\n7,1200\n"), /not a database/],
  ])("a file with %s is refused untouched", async (_, make, message) => {
    const path = scratchStorePath();
    await make(path);
    const look = () => [readdirSync(dirname(path)), readFileSync(path, "hex")];
    const before = look();

    await expect(start({ store: sqliteStore(path) })).rejects.toMatchObject({
      code: "STORE_FORMAT",
      message: expect.stringMatching(message),
    });
    expect(look()).toEqual(before);
  });

  test.each(["not JSON", "[7]", '[{"type":"call.waiting"}]'])("a run damaged with %s stops no other", async (text) => {
    const world = ledgerWorld();
    const before = await world.here({ faults: { slow: "hold before" } });
    for (const id of ["damaged", "sound"]) await before.spawn("desk", "slow", { id });
    await before.close();
    runSql(world.path, `INSERT INTO commits (run, entries) SELECT key, '${text}' FROM runs WHERE id = 'damaged'`);

    const after = await world.here();
    expect(await after.wait("sound")).toMatchObject({ status: "SUCCEEDED" });
    expect((await after.list()).runs).toMatchObject([{ id: "sound" }]);
    await expect(after.get("damaged")).rejects.toMatchObject({ code: "UNREADABLE_RUN" });
  });

  test("a run that is deleted under its owner stops before its next effect", async () => {
    const world = ledgerWorld();
    const runtime = await world.here({ faults: { charge: "hold after" } });
    const handle = await runtime.spawn("desk", "charge, refund");
    await world.held();
    runSql(world.path, "DELETE FROM commits; DELETE FROM runs");
    runtime.release();

    await expect(handle.result()).rejects.toMatchObject({ code: "UNKNOWN_RUN" });
    expect(world.ledger("refund")).toEqual([]);
  });

  test("several processes open a new store at once", async () => {
    const world = ledgerWorld();
    const others = Array.from({ length: 4 }, () => world.unopened());
    await Promise.all(others.map(({ ready }) => ready));
    await Promise.all(others.map((other) => other.call("open")));

    const runs = await Promise.all(others.map((other) => other.call("run", "refund", { id: "order-7" })));
    expect(runs.map(({ output }) => output)).toEqual(Array(4).fill("refund done"));
    expect(world.ledger("refund")).toHaveLength(1);
  });
});
