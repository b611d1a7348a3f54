import { execFile } from "node:child_process";
import { promisify } from "node:util";
import pg from "pg";
import { graph, tool } from "troupe";
import { transaction } from "troupe/postgres";
import { expect, onTestFinished, test, vi } from "vitest";
import { proxyTo } from "../support/postgres-proxy.ts";
import { newSchema, sql } from "../support/postgres-server.ts";
import { caller } from "../support/tree.mjs";
import { gate, start } from "../support/world.ts";

/** A table of credits in the user's own database, reached through a proxy. */
async function accounts() {
  const { url, schema } = newSchema();
  await sql(
    url,
    `CREATE SCHEMA ${schema} CREATE TABLE credits (run text, code int UNIQUE DEFERRABLE INITIALLY DEFERRED)`,
  );
  const proxy = await proxyTo(url);
  const pool = new pg.Pool({ connectionString: proxy.url }).on("error", () => {});
  onTestFinished(() => pool.end());
  const credit = (context, then = (_client, _schema): unknown => "credited") => {
    const work = async (client) => {
      await client.query(`INSERT INTO ${schema}.credits VALUES ($1)`, [context.runId]);
      return then(client, schema);
    };
    return transaction(pool, context, work, { schema });
  };
  const credits = async () => (await sql(url, `SELECT run FROM ${schema}.credits`)).map(({ run }) => run);
  return { proxy, pool, credit, credits };
}

async function runTool(options) {
  const desk = caller("desk", [tool({ name: "credit", effect: "idempotent", ...options })]);
  return (await start({ agents: [desk] })).run(desk, "Go.");
}

test("a repeated call gets the first result, whole, and writes nothing", async () => {
  const { credit, credits } = await accounts();
  const value = { at: new Date(7), cents: 12n, memo: "a\0\ud800" };
  const results = [];
  async function execute(_, context) {
    if (results.push(await credit(context, () => value)) === 1) throw new Error("Lost on the way.");
    return "credited";
  }
  const run = await runTool({ retries: 1, execute });
  expect([run.output, results, await credits()]).toEqual(["desk(credited)", [value, value], [run.id]]);
});

test.each([
  ["throws", () => Promise.reject(new Error("No such account."))],
  ["gives what cannot be stored", () => () => {}],
])("work that %s is rolled back, and the next attempt does it", async (_, fail) => {
  const { credit, credits } = await accounts();
  const then = vi.fn(() => "credited").mockImplementationOnce(fail);
  const execute = (_, context) => credit(context, then);
  const run = await runTool({ retries: 1, execute });
  expect([run.output, await credits()]).toEqual(["desk(credited)", [run.id]]);
});

test.each([
  ["work that throws", () => Promise.reject(new Error("No such account.")), "No such account."],
  [
    "a statement that times out",
    (client) => client.query("SET LOCAL statement_timeout = 1; SELECT pg_sleep(5)"),
    "timeout",
  ],
  [
    "a commit that is refused",
    (client, schema) => client.query(`INSERT INTO ${schema}.credits (code) VALUES (1), (1)`).then(() => "credited"),
    "duplicate key",
  ],
])("after %s, the model is told of a sure failure, and retryIf gets the error itself", async (_, fail, words) => {
  const { credit, credits } = await accounts();
  const retryIf = vi.fn((_error) => false);
  const run = await runTool({ retries: 1, retryIf, execute: (_, context) => credit(context, fail) });
  expect([run.output, run.unknownEffects, await credits()]).toEqual([expect.stringContaining(words), [], []]);
  expect(run.output).not.toContain("may have");
  expect(retryIf.mock.calls[0][0].name).not.toBe("TroupeError");
});

test("a database that cannot be reached is a sure failure", async () => {
  const { proxy, credit } = await accounts();
  proxy.cut();
  const run = await runTool({ execute: (_, context) => credit(context) });
  expect([run.status, run.output.includes("may have")]).toEqual(["SUCCEEDED", false]);
});

test("an error after the commit leaves the model in doubt", async () => {
  const { credit, credits } = await accounts();
  const execute = (_, context) => credit(context).then(() => Promise.reject(new Error("The mail bounced.")));
  const run = await runTool({ execute });
  expect([run.output, await credits()]).toEqual([expect.stringContaining("may have taken effect"), [run.id]]);
});

test("a connection that goes silent in a transaction is given up with its attempt", async () => {
  const { proxy, pool, credit, credits } = await accounts();
  const then = vi.fn(() => "credited");
  then.mockImplementationOnce(() => {
    proxy.silence();
    proxy.mend();
    return "lost";
  });
  const run = await runTool({ retries: 3, timeoutMs: 1000, execute: (_, context) => credit(context, then) });
  expect([run.output, await credits()]).toEqual(["desk(credited)", [run.id]]);
  expect(pool.idleCount).toBe(pool.totalCount);
});

test.each([true, false])("a commit with no answer counts once (it was delivered: %s)", async (isDelivered) => {
  const { proxy, credit, credits } = await accounts();
  const hasHungUp = proxy.hangUpAt("COMMIT\0", { isDelivered });
  const run = await runTool({ execute: (_, context) => credit(context) });
  expect([run.output, hasHungUp(), await credits()]).toEqual(["desk(credited)", true, [run.id]]);
});

test("an attempt that hangs in its transaction loses its locks, and its write, to the next", async () => {
  const { credit, credits } = await accounts();
  const hung = gate();
  const then = vi.fn(() => "credited").mockImplementationOnce(() => hung.opened);
  const attempts = [];
  const execute = (_, context) => attempts[attempts.push(credit(context, then)) - 1];
  const run = await runTool({ retries: 3, timeoutMs: 1000, execute });
  hung.open();
  await expect(attempts[0]).rejects.toThrow();
  expect([run.output, await credits()]).toEqual(["desk(credited)", [run.id]]);
});

test("it is refused in a call that is not idempotent, and a second time in one attempt", async () => {
  const { credit, credits } = await accounts();
  const write = await runTool({ effect: "write", execute: (_, context) => credit(context) });
  const twice = await runTool({ execute: (_, context) => credit(context).then(() => credit(context)) });
  expect(write.output).toContain('effect: "idempotent"');
  expect([twice.output, await credits()]).toEqual([expect.stringMatching(/one transaction/), [twice.id]]);
});

test("graph tasks that all begin at once each have their own", async () => {
  const { credit, credits } = await accounts();
  const task = { effect: "idempotent", execute: (_, context) => credit(context) };
  const flow = graph({ name: "flow", tasks: { a: task, b: task, c: task } });
  const run = await (await start({ agents: [flow] })).run(flow, "");
  expect([run.status, await credits()]).toEqual(["SUCCEEDED", [run.id, run.id, run.id]]);
});

test("the guide's example runs", async () => {
  const { url } = newSchema();
  const args = ["--import", "tsx", "examples/postgres/credit.ts"];
  await sql(url, "CREATE SCHEMA app");
  const { stdout } = await promisify(execFile)(process.execPath, args, { env: { DATABASE_URL: url } });
  expect([stdout, await sql(url, "SELECT * FROM credits")]).toEqual(["Done.\n", [{ account: "ada", cents: 500 }]]);
});
