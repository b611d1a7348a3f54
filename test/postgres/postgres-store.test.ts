import fc from "fast-check";
import pg from "pg";
import { agent, sqliteStore } from "troupe";
import { postgresStore } from "troupe/postgres";
import { scriptedModel } from "troupe/testing";
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test } from "vitest";
import { project } from "../support/cli.ts";
import { clusterWorld } from "../support/cluster-world.ts";
import { newSchema, pgBouncer, sql } from "../support/postgres-server.ts";
import { testStore } from "../support/store-contract.ts";
import { approving } from "../support/tree.mjs";
import { recordingLogger, start } from "../support/world.ts";

const agents = [agent({ name: "desk", model: scriptedModel(() => "Done.") })];
const asAdmin = (text) => sql(inject("postgres").adminUrl, text);

describe("postgresStore", () => {
  testStore(() => postgresStore(newSchema()));

  test("any text is an id or a user of its own, at any length", async () => {
    const store = await postgresStore(newSchema()).open({ owner: "me", leaseMs: 5000, log: recordingLogger() });
    onTestFinished(() => store.close());
    const unit = fc.constantFrom("\0", "\ud800", "\udc00", "\ufffd", '"', "\\", "\n", "{", ",", "NULL", "語", "u0000");
    const texts = fc.sample(fc.string({ unit, maxLength: 6 }), { seed: 1, numRuns: 80 });
    const long = Array.from({ length: 3000 }, (_, n) => String.fromCharCode(0x4e00 + ((n * 7919) % 20_000))).join("");
    const ids = [...new Set([...texts, long.slice(0, 400), long, `${long}\0`])];
    const summary = (id) => ({ kind: "run", agent: id, userId: id, dueAt: 0 });
    await Promise.all(ids.map((id) => store.append(id, 0, [{ type: "note", id }], summary(id))));
    for (const id of ids) {
      expect(await store.append(id, 1, [{ type: "again", id }], undefined, true)).toBe(2);
      expect((await store.read(id, 0)).entries).toEqual([{ type: "again", id }]);
      expect((await store.list({ userId: id, limit: 2 })).ids).toEqual([id]);
      expect(await store.due({ agents: [id], exceptOwners: [], exceptIds: [], limit: 2 })).toMatchObject([{ id }]);
    }
  });

  test("memories and knowledge reach another runtime", async () => {
    const model = scriptedModel(({ messages }) => JSON.stringify(messages));
    const desk = agent({
      name: "desk",
      model,
      knowledge: "handbook",
      memory: { model: scriptedModel(() => '{"found":[]}') },
    });
    const store = postgresStore(newSchema());
    const [first, second] = await Promise.all([1, 2].map(() => start({ agents: [desk], store })));
    await first.knowledge("handbook").addText("refunds", "A refund takes five days.");
    await first.memory.add({ agent: desk, userId: "u" }, { text: "Wants each refund by cheque." });
    const { output } = await second.run(desk, "When is my refund?", { userId: "u" });
    expect([output.includes("five days"), output.includes("by cheque")]).toEqual([true, true]);
  });

  test("a search goes on past the runs that it tries first, and finds each match once", async () => {
    const echo = agent({ name: "echo", model: scriptedModel(() => "Done.") });
    const runtime = await start({ agents: [echo], store: postgresStore(newSchema()) });
    const matches = [0, 1, 998, 999, 1000, 1001, 2100].map(String);
    const ids = Array.from({ length: 2101 }, (_, n) => String(n));
    await Promise.all(ids.map((id) => runtime.run(echo, matches.includes(id) ? "Teapot" : "Kettle", { id })));
    for (const order of ["oldest", "newest"] as const) {
      const { runs, cursor } = await runtime.list({ text: "teapot", order, limit: 4 });
      const rest = await runtime.list({ text: "teapot", order, cursor });
      expect([...runs, ...rest.runs].map(({ id }) => id)).toEqual(order === "oldest" ? matches : matches.toReversed());
    }
  });

  test("its URL is not taken for the path of a SQLite file", () => {
    expect(() => sqliteStore(newSchema().url)).toThrow(/postgresStore/);
  });

  test.each([
    [{}, /either `url` or `pool`/],
    [{ url: "mysql://db" }, /postgres:\/\//],
    [{ url: "postgres://db", schema: 'a"b' }, /schema/],
    [{ pool: new pg.Client() }, /Pool/],
    [{ pool: new pg.Pool({ max: 1 }) }, /2 or more/],
  ])("bad options are refused (%#)", (options, message) => {
    expect(() => postgresStore(options)).toThrow(message);
  });
});

describe("as a guest", () => {
  test("runtimes that open a new schema at once share it", async () => {
    const store = postgresStore(newSchema());
    const runtimes = await Promise.all(Array.from({ length: 10 }, () => start({ agents, store })));
    await Promise.all(runtimes.map((runtime) => runtime.run("desk", "Go.")));
    expect((await runtimes[0].list()).runs).toHaveLength(10);
  });

  test("a user who may create no schema uses its own, and makes nothing outside it", async () => {
    const { url, schema } = newSchema();
    await asAdmin(`CREATE DATABASE ${schema}`);
    const adminUrl = inject("postgres").adminUrl.replace(/postgres$/, schema);
    await sql(adminUrl, 'CREATE SCHEMA "Our-Own" AUTHORIZATION app');
    const store = postgresStore({ url: url.replace(/postgres$/, schema), schema: "Our-Own" });
    expect((await (await start({ agents, store })).run("desk", "Go.")).output).toBe("Done.");
    const made = `SELECT relnamespace::regnamespace::text AS name FROM pg_class WHERE relowner = 'app'::regrole
      UNION SELECT pronamespace::regnamespace::text FROM pg_proc WHERE proowner = 'app'::regrole ORDER BY 1`;
    expect((await sql(adminUrl, made)).map(({ name }) => name).sort()).toEqual(['"Our-Own"', "pg_toast"]);
  });

  test.each([
    ["another program's table", "", /another program's/],
    ["a later version", "Troupe store, version 99", /version 99/],
  ])("a schema with %s is refused untouched", async (_, comment, message) => {
    const { url, schema } = newSchema();
    await sql(url, `CREATE SCHEMA ${schema} CREATE TABLE runs (); COMMENT ON TABLE ${schema}.runs IS '${comment}'`);
    const refusal = { code: "STORE_FORMAT", message: expect.stringMatching(message) };
    await expect(start({ store: postgresStore({ url, schema }) })).rejects.toMatchObject(refusal);
    expect(await sql(url, "SELECT FROM pg_tables WHERE schemaname = $1", [schema])).toHaveLength(1);
  });

  test("hundreds of runs share a few commits and four connections, and the pool is left open", async () => {
    const { url, schema } = newSchema();
    const types = { getTypeParser: () => () => "parsed the program's way" };
    const pool = new pg.Pool({ connectionString: url, max: 50, types });
    onTestFinished(() => pool.end());
    const runtime = await start({ agents, store: postgresStore({ pool, schema }) });
    const work = async () => [
      await runtime.get((await runtime.run("desk", "Go.")).id),
      await runtime.list({ limit: 1 }),
    ];
    await Promise.all(Array.from({ length: 300 }, work));
    expect(pool.totalCount).toBeLessThanOrEqual(4);
    await runtime.close();
    expect([(await pool.query("SELECT 1")).rowCount, pool.idleCount]).toEqual([1, pool.totalCount]);
    expect((await sql(url, `SELECT DISTINCT batch FROM ${schema}.commits`)).length).toBeLessThan(150);
  });

  test.each([
    ["off", "on"],
    ["remote_apply", "remote_apply"],
  ])("with synchronous_commit %s, it commits with %s and leaves the setting as it was", async (given, used) => {
    const { url, schema } = newSchema();
    const pool = new pg.Pool({ connectionString: url, max: 2, options: `-c synchronous_commit=${given}` });
    onTestFinished(() => pool.end());
    const runtime = await start({ agents, store: postgresStore({ pool, schema }) });
    await pool.query(`CREATE TABLE ${schema}.seen (setting text);
      CREATE FUNCTION ${schema}.see() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN INSERT INTO ${schema}.seen VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$;
      CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON ${schema}.commits INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION ${schema}.see()`);
    await runtime.run("desk", "Go.");
    expect(await sql(url, `SELECT DISTINCT * FROM ${schema}.seen`)).toEqual([{ setting: used }]);
    expect((await pool.query("SHOW synchronous_commit")).rows).toEqual([{ synchronous_commit: given }]);
  });

  test("runtimes share runs where transactions are serializable by default", async () => {
    const { url, schema } = newSchema();
    const strict = `${url}?options=${encodeURIComponent("-c default_transaction_isolation=serializable")}`;
    const store = postgresStore({ url: strict, schema });
    const [client] = await Promise.all([0, 8, 8].map((workers) => start({ agents, store, workers })));
    const runs = await Promise.all(Array.from({ length: 100 }, () => client.run("desk", "Go.")));
    expect(runs.map(({ output }) => output)).toEqual(Array(100).fill("Done."));
  });

  test("a script that never calls close() exits", async () => {
    const script = `import { agent, createRuntime } from "troupe";
      import { postgresStore } from "troupe/postgres";
      import { scriptedModel } from "troupe/testing";
      const agents = [agent({ name: "desk", model: scriptedModel(["Done."]) })];
      const runtime = await createRuntime({ agents, store: postgresStore(${JSON.stringify(newSchema())}) });
      console.log((await runtime.run("desk", "Go.")).output);`;
    const ended = await project({ "main.mjs": script }).shell(`"${process.execPath}" main.mjs`);
    expect(ended).toMatchObject({ code: 0, stdout: "Done.\n" });
  });
});

describe("behind PgBouncer in transaction mode", () => {
  let bouncer: Awaited<ReturnType<typeof pgBouncer>>;
  beforeAll(async () => {
    bouncer = await pgBouncer(inject("postgres").url);
  }, 120_000);
  afterAll(() => bouncer?.remove());
  const newPlace = () => ({ ...newSchema(), url: bouncer.url });

  testStore(() => postgresStore(newPlace()));

  test("a killed worker's run moves on, and nothing is left on the pooler's connections", async () => {
    const world = clusterWorld(newPlace());
    const client = await world.here({ workers: 0 });
    const killed = await world.elsewhere({ faults: { slow: "hold before" } });
    const result = client.run("desk", "slow, gated");
    await world.held();
    await Promise.all([killed.kill(), world.here()]);
    const { id, pending } = await result;
    expect((await client.resume(id, approving(pending))).output).toBe("slow done; gated done");
    const leftovers = `SELECT pg_listening_channels() UNION ALL SELECT name FROM pg_prepared_statements
      UNION ALL SELECT mode FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()`;
    for (const _ of [1, 2, 3, 4]) expect(await sql(bouncer.url, leftovers)).toEqual([]);
  });
});
