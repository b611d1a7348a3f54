import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import Sqlite from "better-sqlite3";
import { connect } from "nats";
import { sqliteStore } from "troupe";
import { natsStore } from "troupe/nats";
import { describe, expect, onTestFinished, test } from "vitest";
import { FORMAT_VERSION } from "../../actors/journal/entries.ts";
import { ACME, fixtureOf, limits, shop } from "../fixtures/shop.ts";
import { project } from "../support/cli.ts";
import { natsServer } from "../support/nats-process.ts";
import { scratchStorePath, start } from "../support/world.ts";

/** Each gives a copy of a fixture. `occupy` does what a running 0.1.0 does, and gives a way to stop. */
async function onSqlite(version) {
  const path = scratchStorePath();
  writeFileSync(path, gunzipSync(readFileSync(fixtureOf(version, "db.gz"))));
  const db = new Sqlite(path);
  onTestFinished(() => void db.close());
  return {
    store: sqliteStore(path),
    flags: ["--store", path],
    formats: async () => [db.pragma("user_version", { simple: true })],
    async occupy() {
      mkdirSync(`${path}-owners`, { recursive: true });
      const lock = new Sqlite(`${path}-owners/old`).exec("BEGIN EXCLUSIVE");
      db.prepare("INSERT OR REPLACE INTO leases VALUES (?, ?)").run("old", Date.now() + 60_000);
      return () => lock.close();
    },
  };
}

async function onNats(version) {
  const server = await natsServer();
  onTestFinished(server.remove);
  await server.kill();
  execFileSync("tar", ["-xzf", fixtureOf(version, "nats.tar.gz"), "-C", server.folder]);
  await server.start();
  const nats = await connect({ servers: server.url });
  onTestFinished(() => nats.close());
  const { streams } = await nats.jetstreamManager();
  const lease = (body) => nats.jetstream().publish("troupe.default.store.lease.old", JSON.stringify(body));
  return {
    store: natsStore({ servers: server.url }),
    flags: ["--nats", server.url],
    streams,
    formats: async () => [
      ...new Set((await streams.list().next()).map(({ config }) => Number(config.description.split(" ").at(-1)))),
    ],
    async occupy() {
      await lease({ until: Date.now() + 60_000, pid: 1, pidSpace: "another machine" });
      return () => lease({ until: 0, gone: true });
    },
  };
}

const STORES = [
  { name: "SQLite", kind: "db.gz", copyOf: onSqlite },
  { name: "NATS", kind: "nats.tar.gz", copyOf: onNats },
];

describe.each(STORES)("on $name", ({ kind, copyOf }) => {
  // The present version gets its fixtures when it is released.
  const versions = Array.from({ length: FORMAT_VERSION }, (_, index) => index + 1).filter(
    (version) => version < FORMAT_VERSION || existsSync(fixtureOf(version, kind)),
  );

  test.each(versions)("a store of format version %i opens whole, and its runs go on", async (version) => {
    const { store, formats } = await copyOf(version);
    await finishAll(store);
    expect(await formats()).toEqual([FORMAT_VERSION]);
  });

  test.each(versions.slice(1))("version %i keeps its tenants, ledgers, waits and pruned usage", async (version) => {
    const { agents, made } = shop();
    const runtime = await start({ agents, limits, store: (await copyOf(version)).store });
    const ids = async (query) => (await runtime.list(query)).runs.map(({ id }) => id);
    expect(await ids({ tenantId: "acme" })).toEqual(["waiting", "in-doubt", "bonus"]);
    expect(await ids({ tenantId: "acme", text: "BOUNCED" })).toEqual(["in-doubt"]);
    expect((await runtime.sessions.list(ACME)).sessions).toMatchObject([{ sessionId: "s", title: "mail" }]);
    expect(await runtime.usage({ tenantId: "lapsed" })).toEqual([{ inputTokens: 3, outputTokens: 1 }]);

    expect((await runtime.run("desk", "bonus", ACME)).output).toContain("bonus done");
    const repeat = await runtime.run("desk", "mail", { ...ACME, sessionId: "s" });
    expect(repeat.pending).toMatchObject([{ kind: "outcome_unknown", tool: "mail" }]);

    await runtime.signal("waiting", "paid", 4200);
    expect((await runtime.wait("waiting", { until: "ended" })).output).toEqual([7n, 4200, "early"]);
    expect((await runtime.wait("asleep", { until: "ended" })).output).toBe("awake");
    expect(made).toEqual([]);
    await runtime.run("desk", "bonus", { tenantId: "other" });
    expect(made).toEqual(["bonus"]);
  });

  test("queries find the runs of format 1, before the migration and after it", async () => {
    const { store } = await copyOf(1);
    for (const readsOnly of [true, false]) {
      const runtime = await start({ store: { open: (options) => store.open({ ...options, readsOnly }) } });
      const ids = async (query) => (await runtime.list(query)).runs.map(({ id }) => id).sort();
      const { createdAt } = await runtime.get("finished");
      expect(await ids({ waiting: true })).toEqual(["graph", "paused"]);
      expect(await ids({ text: "LOOK done", since: createdAt, roots: true, tenantId: null })).toContain("finished");
      expect(await ids({ until: "2020-01-01" })).toEqual([]);
      expect(await ids({ tenantId: "a" })).toEqual([]);
      expect((await runtime.sessions.list({ userId: "ann" })).sessions).toMatchObject([
        { sessionId: "s", title: "look" },
      ]);
      const { runs } = await runtime.list();
      const inputTokens = runs.reduce((sum, { usage }) => sum + usage.own.inputTokens, 0);
      expect(await runtime.usage({ by: ["day"] })).toMatchObject([{ day: createdAt.slice(0, 10), inputTokens }]);
      await runtime.close();
    }
  });

  test("format 1 is not migrated while 0.1.0 is at work on it, and then by whoever comes first", async () => {
    const { store, formats, occupy } = await copyOf(1);
    const stop = await occupy();
    await expect(start({ store })).rejects.toMatchObject({
      code: "STORE_FORMAT",
      message: expect.stringContaining("Stop every process of 0.1.0"),
    });
    expect(await formats()).toEqual([1]);

    await stop();
    await Promise.all([start({ store }), start({ store }), start({ store })]);
    await finishAll(store);
  });

  test("commands that only read leave format 1 as it is, and one that writes migrates it", async () => {
    const { flags, formats, occupy } = await copyOf(1);
    const stop = await occupy();
    const { troupe } = project();
    const reads = [["runs"], ["show", "finished"], ["prune", "--older-than", "0s", "--dry-run"]];
    for (const said of await Promise.all(reads.map((words) => troupe(...words, ...flags))))
      expect(said).toMatchObject({ code: 0, stdout: expect.stringContaining("finished") });
    expect(await formats()).toEqual([1]);

    await stop();
    expect(await troupe("cancel", "paused", ...flags)).toMatchObject({ code: 0 });
    expect(await formats()).toEqual([FORMAT_VERSION]);
  }, 60_000);
});

test("a migration on NATS that was cut short is finished", async () => {
  const { store, streams, formats } = await onNats(1);
  await streams.update("TROUPE_default_JOURNALS", { description: `Troupe, format version ${FORMAT_VERSION}` });
  await start({ store });
  expect(await formats()).toEqual([FORMAT_VERSION]);
});

test("0.1.0 cannot take a lease on a SQLite store that was migrated while it was opening it", async () => {
  const { store, occupy } = await onSqlite(1);
  await start({ store });
  await expect(occupy()).rejects.toThrow("3 columns");
});

async function finishAll(store) {
  const { agents, made, model } = shop();
  const runtime = await start({ agents, store });
  const answer = async (id, given) => runtime.resume(id, { [(await runtime.wait(id)).pending[0].id]: given });

  expect(await runtime.get("finished")).toMatchObject({
    output: "look done",
    usage: { inputTokens: 3 },
    metadata: { bytes: new Uint8Array([0, 255]) },
  });
  expect((await runtime.wait("half-done")).pending).toMatchObject([{ kind: "outcome_unknown", tool: "charge" }]);
  expect((await answer("half-done", { result: "charged" })).output).toBe("charged");
  expect((await answer("paused", { approve: true })).output).toBe("refund done");
  expect((await answer("graph", { approve: true })).output).toEqual({
    first: { at: new Date(0), big: 1n },
    second: "refund done",
  });
  expect(made).toEqual(["refund", "refund"]);
  await expect(runtime.run("desk", "look", { id: "pruned" })).rejects.toMatchObject({ code: "RUN_PRUNED" });

  const session = { userId: "ann", sessionId: "s" };
  expect((await runtime.sessions.get(session)).state).toEqual({ last: "look" });
  await runtime.run("desk", "look", session);
  expect(model.requests.at(-2).messages.map(({ content }) => content)).toEqual([
    "look",
    "",
    "look done",
    "look done",
    "look",
  ]);
  expect(await runtime.memory.search({ agent: "friend", userId: "ann" }, "teapot")).toMatchObject([
    { text: "Ann likes teapots." },
  ]);
  expect(await runtime.knowledge("manual").search("returns")).toMatchObject([{ source: "returns" }]);
}
