import { setImmediate as nextTurn } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import Sqlite from "better-sqlite3";
import { agent, memoryStore, sqliteStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { ledgerWorld } from "../support/ledger-world.ts";
import { gate, scratchStorePath, start } from "../support/world.ts";

const id = "order-7";
const approving = ({ pending }) => ({ [pending[0].id]: { approve: true } });

function inspectFile(path) {
  const db = new Sqlite(path);
  onTestFinished(() => db.close());
  return { db, text: () => db.prepare("SELECT entries FROM commits").pluck().all().join("") };
}

describe("a run's id", () => {
  test("joins the same request, whether it is racing, paused or ended", async () => {
    const world = ledgerWorld();
    const [a, b] = [await world.here(), await world.here()];
    const ask = () => Promise.all([a, a, b, b].map((runtime) => runtime.run("desk", "refund gated", { id })));

    const [paused, ...others] = await ask();
    expect([...others, ...(await ask())]).toEqual(Array(7).fill(paused));
    const done = await b.resume(id, approving(paused));
    expect(await ask()).toEqual(Array(4).fill(done));
    expect(["refund", "gated", "model"].map((name) => world.ledger(name).length)).toEqual([1, 1, 2]);
  });

  test.each([
    ["input", "lookup", {}],
    ["user", "refund", { userId: "other" }],
  ])("is refused for another %s, in a race or later", async (_, input, options) => {
    const world = ledgerWorld();
    const [a, b] = [await world.here(), await world.here()];
    const first = a.run("desk", "refund", { id });
    const conflict = (runtime) =>
      expect(runtime.run("desk", input, { id, ...options })).rejects.toMatchObject({ code: "ID_CONFLICT" });

    await Promise.all([conflict(a), conflict(b), first]);
    await conflict(a);
    expect(world.ledger("model")).toHaveLength(2);
  });

  test("takes an answer that races a repeat of the request", async () => {
    const world = ledgerWorld();
    const runtime = await world.here();
    const paused = await runtime.run("desk", "gated", { id });

    const [, run] = await Promise.all([runtime.run("desk", "gated", { id }), runtime.resume(id, approving(paused))]);
    expect(run.status).toBe("SUCCEEDED");
    expect(world.ledger("gated")).toHaveLength(1);
  });
});

describe("a deploy while a run is paused", () => {
  async function pausedUnderV1() {
    const path = scratchStorePath();
    const paid = [];
    const refund = (options) =>
      tool({
        name: "refund",
        inputSchema: z.object({ cents: z.int() }),
        needsApproval: true,
        execute: (args) => paid.push(args),
        ...options,
      });
    const model = scriptedModel([{ toolCalls: [{ name: "refund", args: { cents: 900 } }] }, "Done."]);
    const deploy = (tools, name = "desk") =>
      start({ agents: [agent({ name, model, tools })], store: sqliteStore(path) });
    const paused = await (await deploy([refund()])).run("desk", "Refund", { id, metadata: { at: new Date(0) } });
    const resume = async (...version) => (await deploy(...version)).resume(id, approving(paused));
    return { ...inspectFile(path), paid, refund, model, resume };
  }

  test("a missing agent or tool is named, and the run waits untouched for code that has it", async () => {
    const { text, paid, refund, resume } = await pausedUnderV1();
    const before = text();
    await expect(resume([refund()], "clerk")).rejects.toThrow(/needs the agent "desk"/);
    await expect(resume([refund({ name: "repay" })])).rejects.toThrow(/tool "refund"/);
    expect(text()).toBe(before);

    expect((await resume([refund({ name: "unrelated" }), refund()])).status).toBe("SUCCEEDED");
    expect(paid).toHaveLength(1);
  });

  test("approved arguments must pass the new schema", async () => {
    const { paid, refund, resume } = await pausedUnderV1();
    const stricter = refund({ inputSchema: z.object({ cents: z.int().max(500) }) });
    await expect(resume([stricter])).rejects.toMatchObject({
      code: "INVALID_ANSWER",
      message: expect.stringMatching(/cents.*500/),
    });
    expect(paid).toEqual([]);

    expect((await resume([refund()])).status).toBe("SUCCEEDED");
    expect(paid).toEqual([{ cents: 900 }]);
  });

  test("a value of a type that is gone fails before any call, with its place and the version", async () => {
    const { db, text, paid, refund, model, resume } = await pausedUnderV1();
    db.exec("UPDATE commits SET entries = replace(entries, 'Date', 'Money')");
    const before = text();

    await expect(resume([refund()])).rejects.toMatchObject({
      code: "UNREADABLE_RUN",
      message: expect.stringMatching(/metadata.*format version \d/),
    });
    expect([text(), paid, model.requests.length]).toEqual([before, [], 1]);
  });
});

describe("cost", () => {
  test("a turn stores what it adds, through twenty pauses", async () => {
    const path = scratchStorePath();
    let results = 0;
    const execute = () => `RESULT-${++results}.`;
    const description = "PROMPT ".repeat(1000);
    const tools = [tool({ name: "free", description, execute }), tool({ name: "gated", needsApproval: true, execute })];
    const turns = [...Array(15).fill("free"), ...Array(21).fill("gated")].map((name) => ({ toolCalls: [{ name }] }));
    const desk = agent({ name: "desk", model: scriptedModel(turns), instructions: description, tools });
    const runtime = await start({ agents: [desk], store: sqliteStore(path) });
    const { text } = inspectFile(path);

    let run = await runtime.run(desk, "Go");
    const growth = [];
    for (let round = 0; round < 20; round++) {
      const before = text().length;
      run = await runtime.resume(run.id, approving(run));
      growth.push(text().length - before);
    }
    expect(Math.max(...growth)).toBeLessThan(Math.min(...growth) * 1.1);
    expect(text()).not.toContain("PROMPT");
    expect(text().match(/RESULT-\d+/g)).toHaveLength(35);
  });

  test("paused runs hold no worker and no memory", async () => {
    setFlagsFromString("--expose-gc");
    const collectGarbage = runInNewContext("gc");
    const toolCalls = [{ id: "1", name: "refund", arguments: "{}" }];
    // A scripted model would keep every request.
    const model = { id: "plain", generate: async () => ({ text: "", toolCalls, finishReason: "tool_calls" }) };
    const desk = agent({ name: "desk", model, tools: [tool({ name: "refund", needsApproval: true, execute() {} })] });
    const runtime = await start({ agents: [desk], store: sqliteStore(scratchStorePath()), workers: 1 });
    async function heapAfterPausing(runs) {
      for (let n = 0; n < runs; n++) {
        expect((await runtime.run(desk, Buffer.alloc(100_000, `${n}`).toString())).status).toBe("PAUSED");
      }
      await nextTurn();
      collectGarbage();
      return process.memoryUsage().heapUsed;
    }

    const before = await heapAfterPausing(20);
    expect((await heapAfterPausing(200)) - before).toBeLessThan(200 * 100_000 * 0.2);
  });
});

test("a write that outlives close() is not retried on reconcile's word, even as a thenable", async () => {
  const store = memoryStore();
  const [begun, bank] = [gate(), gate()];
  let attempts = 0;
  const refund = tool({
    name: "refund",
    reconcile: () => ({ retry: true }),
    execute: () => ({
      // biome-ignore lint/suspicious/noThenProperty: it stands for a query builder.
      then(resolve) {
        begun.open();
        resolve(++attempts === 1 ? bank.opened : "Paid.");
      },
    }),
  });
  const model = scriptedModel([{ toolCalls: [{ name: "refund" }] }, "Done."]);
  const agents = [agent({ name: "desk", model, tools: [refund] })];
  const old = await start({ agents, store });
  await old.spawn("desk", "Refund", { id });
  await begun.opened;
  await old.close();

  expect((await (await start({ agents, store })).wait(id)).pending).toMatchObject([{ kind: "outcome_unknown" }]);
  expect(attempts).toBe(1);
});

test("a cancel gives the run as it is stored, even if a write returns while the cancel is being stored", async () => {
  const world = ledgerWorld();
  const runtime = await world.here({ faults: { refund: "hold after" } });
  const handle = await runtime.spawn("desk", "refund, charge");
  await world.held();

  const cancelled = handle.cancel();
  runtime.release();
  const run = await cancelled;
  expect([await runtime.get(run.id), await handle.result()]).toEqual([run, run]);
  expect(world.ledger("charge")).toEqual([]);
});
