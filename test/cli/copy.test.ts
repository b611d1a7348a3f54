import { readFileSync, writeFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import Sqlite from "better-sqlite3";
import { agent, sqliteStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test } from "vitest";
import { fixtureOf } from "../fixtures/shop.ts";
import { agentFile, offered, project } from "../support/cli.ts";
import { sharedNatsServer } from "../support/nats-server.ts";
import { newSchema } from "../support/postgres-server.ts";
import { storeAt } from "../support/store-at.mjs";
import { approving, caller } from "../support/tree.mjs";
import { scratchStorePath, start } from "../support/world.ts";

const usage = { inputTokens: 3, outputTokens: 1 };
const agents = [
  agent({ name: "counter", model: scriptedModel(({ messages }) => ({ text: `${messages.length}`, usage })) }),
  caller("desk", [tool({ name: "pay", needsApproval: true, execute: () => "paid" })]),
];
const session = { userId: "u", sessionId: "s" };
const copy = (path, place) =>
  project().troupe(
    "copy",
    path,
    ...(place.url ? [place.url, "--schema", place.schema] : [place.servers, "--namespace", place.namespace]),
  );
const all = async (runtime) => (await runtime.list({ limit: 500 })).runs;

describe.each([
  { name: "Postgres", newPlace: newSchema },
  { name: "NATS", newPlace: sharedNatsServer() },
])("to $name", ({ newPlace }) => {
  test("a place with no store does not pass for one that is safe to deploy to, or has forgotten a user", async () => {
    const { url, schema, servers, namespace } = newPlace();
    const flags = url ? ["--store", url, "--schema", schema] : ["--nats", servers, "--namespace", namespace];
    const { troupe } = project({ "desk.ts": agentFile("[]") });
    // The second would pass if the first had made a store.
    for (const command of [
      ["prune", "--user", "ann"],
      ["check", "desk.ts"],
    ]) {
      const { code, stderr } = await troupe(...command, ...flags);
      expect([code > 0, stderr]).toEqual([true, expect.stringMatching(/no store is/i)]);
    }
  });

  test("runs arrive in order, and pauses, queued runs, sessions and deleted ids go on from there", async () => {
    const [path, place] = [scratchStorePath(), newPlace()];
    const before = await start({ agents, store: sqliteStore(path) });
    await before.run("counter", "Pruned.", { userId: "u", id: "pruned" });
    await before.prune({ olderThanMs: 0 });
    const paused = await before.run("desk", "a\0\ud800");
    await before.run("counter", "Hello.", session);
    await before.run("counter", "Large.", { metadata: { scan: "x".repeat(600_000) } });
    await before.forget.run((await before.run("counter", "Secret.", { id: "deleted" })).id);
    await Promise.all(Array.from({ length: 210 }, () => before.run("counter", "More.")));
    const runs = await all(before);
    const queries = (runtime) =>
      Promise.all([
        runtime.list({ waiting: true }),
        runtime.list({ text: "hello", sessionId: "s" }),
        runtime.sessions.list({ userId: "u" }),
        runtime.usage({ by: ["agent", "day"], userId: "u" }),
      ]);
    const answers = await queries(before);
    expect(answers[3]).toMatchObject([{ inputTokens: 6 }]);
    await before.close();
    const client = await start({ agents, store: sqliteStore(path), workers: 0 });
    await client.spawn("counter", "Later.", { id: "queued" });
    await client.close();

    const { code, stdout, stderr } = await copy(path, place);
    expect([code, stdout, stderr]).toEqual([
      0,
      expect.stringContaining("run 214"),
      expect.stringMatching(/\[(\d+)\/\1\]/),
    ]);
    const after = await start({ agents, store: storeAt(place) });
    expect((await all(after)).slice(1)).toEqual(runs);
    expect(await queries(after)).toEqual(answers);
    expect((await after.wait("queued")).output).toBe("1");
    expect((await after.resume(paused.id, approving(paused.pending))).output).toBe("desk(paid)");
    expect((await after.run("counter", "Again.", session)).output).toBe("3");
    await expect(after.get("deleted")).rejects.toMatchObject({ code: "RUN_PRUNED" });
    expect((await copy(path, place)).stderr).toContain("not empty");
  });

  test("a target that a worker is waiting on is refused", async () => {
    const [path, place] = [scratchStorePath(), newPlace()];
    const client = await start({ agents, store: sqliteStore(path), workers: 0 });
    await client.spawn("counter", "Later.");
    await client.close();
    const worker = await start({ agents, store: storeAt(place) });
    expect(await copy(path, place)).toMatchObject({ code: 2, stderr: expect.stringContaining("target is in use") });
    await worker.close();
    expect((await copy(path, place)).code).toBe(0);
  });
});

test("a source that is in use is refused, and a damaged run is named and left behind", async () => {
  const [path, place] = [scratchStorePath(), newSchema()];
  const before = await start({ agents, store: sqliteStore(path) });
  for (const id of ["damaged", "sound"]) await before.run("counter", "Hello.", { id });
  expect((await copy(path, place)).stderr).toContain("is in use");
  await before.close();
  new Sqlite(path).exec("INSERT INTO commits (run, entries) SELECT key, '[7]' FROM runs WHERE id = 'damaged'").close();

  expect(await copy(path, place)).toMatchObject({ code: 1, stdout: expect.stringMatching(/Left behind.*"damaged"/) });
  expect(await all(await start({ store: storeAt(place) }))).toMatchObject([{ id: "sound" }]);
});

test("a store of format 1 is copied whole", async () => {
  const [path, place] = [scratchStorePath(), newSchema()];
  writeFileSync(path, gunzipSync(readFileSync(fixtureOf(1, "db.gz"))));
  expect((await copy(path, place)).code).toBe(0);
  const runs = await all(await start({ store: sqliteStore(path) }));
  expect([runs.length > 0, await all(await start({ store: storeAt(place) }))]).toEqual([true, runs]);
});

test("--store takes a postgres:// URL, whose password is never shown", async () => {
  const { url, schema } = newSchema();
  const flags = ["--store", url.replace("app@", "app:hunter2@"), "--schema", schema];
  const files = { "desk.ts": agentFile("[paying(5), echo]", "needsApproval: true") };
  const { troupe, shell, ledger, has } = project(files, { TROUPE_LOG_LEVEL: "debug" });
  expect((await troupe("runs", ...flags)).stderr).toContain("no store is there");
  const { stdout, stderr } = await troupe("run", "desk.ts", "Pay.", "--id", "it", ...flags);
  expect(stdout + stderr).toContain("PGPASSWORD");
  expect(stdout + stderr).not.toContain("hunter2");
  expect((await shell(offered(stdout + stderr, "To approve"))).code).toBe(0);
  expect((await troupe("runs", ...flags)).stdout).toMatch(/it .*succeeded/i);
  expect([ledger(), has(".troupe")]).toEqual([[{ cents: 5 }], false]);
});
