import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import Sqlite from "better-sqlite3";
import { agent, memoryStore, sqliteStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test } from "vitest";
import { ledgerWorld } from "../support/ledger-world.ts";
import { testStore } from "../support/store-contract.ts";
import { scratchStorePath, start } from "../support/world.ts";

function runSql(path, sql) {
  new Sqlite(path).exec(sql).close();
}

describe("memoryStore", () => {
  testStore(() => memoryStore());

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

  /** A boss who asks a clerk and then needs an approval, on a store that other runs soon fill. */
  async function crowded() {
    const clerk = agent({ name: "clerk", model: scriptedModel(() => "Checked.") });
    const pay = tool({ name: "pay", needsApproval: true, execute: () => "paid" });
    const turns = [
      { toolCalls: [{ name: "clerk", args: { input: "check" } }] },
      { toolCalls: [{ name: "pay" }] },
      "Done.",
    ];
    const boss = agent({ name: "boss", model: scriptedModel(turns), tools: [pay], agents: [clerk] });
    const runtime = await start({ agents: [boss, clerk], store: memoryStore({ maxRuns: 5 }) });
    async function crowd() {
      for (let n = 0; n < 10; n++) await runtime.run(clerk, "other");
    }
    const has = (id) => runtime.get(id).then(Boolean, () => false);
    return { runtime, crowd, has, paused: await runtime.run(boss, "go") };
  }

  test("an ended child stays for as long as its parent, and goes with it", async () => {
    const { runtime, crowd, has, paused } = await crowded();
    const child = paused.children[0].id;
    await crowd();
    expect(await has(child)).toBe(true);
    expect((await runtime.resume(paused.id, { [paused.pending[0].id]: { approve: true } })).output).toBe("Done.");
    await crowd();
    expect([await has(paused.id), await has(child)]).toEqual([false, false]);
    expect((await runtime.list()).runs).toHaveLength(5);
  });

  test("an ended run stays until its fork has ended", async () => {
    const { runtime, crowd, has, paused } = await crowded();
    await runtime.cancel(paused.id);
    const fork = await runtime.wait((await runtime.fork(paused.id)).id);
    await crowd();
    expect([await has(paused.id), await has(paused.children[0].id)]).toEqual([true, true]);
    await runtime.cancel(fork.id);
    await crowd();
    expect(await has(paused.id)).toBe(false);
  });

  test("a bad limit is refused by name", () => {
    expect(() => memoryStore({ maxRuns: 0 })).toThrow(/maxRuns/);
  });
});

describe("sqliteStore", () => {
  testStore(() => sqliteStore(scratchStorePath()));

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
