import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, readdirSync } from "node:fs";
import { dirname } from "node:path";
import { createRuntime, sqliteStore } from "troupe";
import { postgresStore } from "troupe/postgres";
import { replay } from "troupe/testing";
import { describe, expect, inject, test } from "vitest";
import { durableStores } from "../support/each-store.ts";
import { newSchema, sql } from "../support/postgres-server.ts";
import { scratchStorePath } from "../support/world.ts";
import { boss, echo, pay, shop } from "./shop.ts";

const { desk } = shop({ needsApproval: true });
const lead = (cents) => boss(desk(pay(cents), echo));

async function fill(store) {
  const runtime = await createRuntime({ agents: [lead(1)], store });
  for (const sessionId of ["a", "b"])
    await runtime.run("boss", "Go", { sessionId, onPending: () => ({ approve: true }) });
  await runtime.close();
}

const verdictsOn = async (store, cents = 1) =>
  (await replay({ store, agent: lead(cents) })).results.map(({ verdict, reason }) => reason ?? verdict);

describe.each(durableStores())("on $name", ({ make }) => {
  test("replay finds a change, and stores nothing of its runs", async () => {
    const { store, contents } = make();
    await fill(store);
    expect(await verdictsOn(store)).toEqual(["same", "same"]);
    expect(await verdictsOn(store, 987654321)).toEqual(["calls_changed", "calls_changed"]);
    expect(await contents()).not.toContain("987654321");
  });
});

test("a Postgres user who may only read is enough", async () => {
  const { url, schema } = newSchema();
  await fill(postgresStore({ url, schema }));
  await sql(
    inject("postgres").adminUrl,
    `CREATE ROLE ${schema} LOGIN; ALTER ROLE ${schema} SET default_transaction_read_only = on;
     GRANT USAGE ON SCHEMA ${schema} TO ${schema}; GRANT SELECT ON ALL TABLES IN SCHEMA ${schema} TO ${schema}`,
  );
  const readers = Object.assign(new URL(url), { username: schema }).href;
  expect(await verdictsOn(postgresStore({ url: readers, schema }))).toEqual(["same", "same"]);
});

test("so is a SQLite file that may only be read", async () => {
  const path = scratchStorePath();
  await fill(sqliteStore(path));
  const before = readdirSync(dirname(path));
  chmodSync(path, 0o444);
  // Root may write to any file. What Node loads later must be loaded by then.
  const script = `
    import { agent, sqliteStore } from "troupe";
    import { replay, scriptedModel } from "troupe/testing";
    import Sqlite from "better-sqlite3";
    new Sqlite(":memory:");
    if (process.getuid() === 0) process.setuid(65534);
    const boss = agent({ name: "boss", model: scriptedModel(["Done."]) });
    const { results } = await replay({ store: sqliteStore(process.argv[1]), agent: boss });
    console.log(results.map(({ call }) => call.before.tool).join());`;
  const replayed = () =>
    execFileSync(process.execPath, ["--input-type=module", "-e", script, path], { encoding: "utf8" });
  for (const mode of [0o555, 0o777]) {
    chmodSync(dirname(path), mode);
    expect(replayed()).toBe("desk,desk\n");
  }
  expect(readdirSync(dirname(path))).toEqual(before);
});

test("a SQLite file that is not there is not made", async () => {
  const path = scratchStorePath();
  await expect(verdictsOn(sqliteStore(path))).rejects.toThrow(path);
  expect(existsSync(path)).toBe(false);
});
