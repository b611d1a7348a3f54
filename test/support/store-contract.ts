import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { agent, type Store, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, onTestFinished, test } from "vitest";
import { eventually } from "./ledger-world.ts";
import { gate, recordingLogger, start } from "./world.ts";

const note = (value) => ({ type: "recorded", key: "note", value });
const summary = (fields = {}) => ({ kind: "run", agent: "desk", status: "READY", ended: false, dueAt: 0, ...fields });

async function connect(store: Store) {
  const owner = randomUUID();
  const connection = await store.open({ owner, leaseMs: 5000, log: recordingLogger() });
  await connection.renewLease();
  let closing: Promise<void> | undefined;
  const close = (effects?) => (closing ??= connection.close(effects));
  onTestFinished(() => close());
  return [connection, owner, close] as const;
}

/** What every store must do. `newStore` gives an empty one. Heads are opaque; indexes and watchers may lag. */
export function storeContract(newStore: () => Store | Promise<Store>) {
  async function two() {
    const store = await newStore();
    const [[a, owner, close], [b]] = [await connect(store), await connect(store)];
    return { a, b, owner, close };
  }

  test("another connection reads an append at once, from any earlier head", async () => {
    const { a, b } = await two();
    expect(await b.read("run", 0)).toEqual({ entries: [], head: 0 });
    const first = await a.append("run", 0, [note(1), note(2)], summary());
    await a.append("other", 0, [note(9)], summary());
    const head = await a.append("run", first, [note(3)]);

    expect(head).toBeGreaterThan(first);
    expect(await b.read("run", 0)).toEqual({ entries: [note(1), note(2), note(3)], head });
    expect(await b.read("run", first)).toEqual({ entries: [note(3)], head });
    expect(await b.read("run", head)).toEqual({ entries: [], head });
  });

  test("an append at a stale head stores nothing, and indexes nothing", async () => {
    const { a, b } = await two();
    const first = await a.append("run", 0, [note(1)], summary());
    const head = await a.append("run", first, [note(2)]);

    for (const stale of [0, first]) {
      expect(await b.append("run", stale, [note(3), note(4)], summary({ status: "FAILED" }))).toBeUndefined();
    }
    expect(await b.append("missing", head, [note(5)], summary())).toBeUndefined();
    expect(await b.read("run", 0)).toEqual({ entries: [note(1), note(2)], head });
    await eventually(async () => expect((await b.list({ status: "READY", limit: 9 })).ids).toEqual(["run"]));
  });

  test("of racing appends exactly one is stored", async () => {
    const { a, b } = await two();
    for (let round = 0, head = 0; round < 5; round++) {
      const heads = await Promise.all([a, b, a, b].map((each, n) => each.append("run", head, [note(n)], summary())));
      const winner = heads.findIndex((each) => each !== undefined);
      expect(heads.filter((each) => each !== undefined)).toHaveLength(1);
      expect((await a.read("run", head)).entries).toEqual([note(winner)]);
      head = heads[winner];
    }
  });

  test("ids stay text, and entries come back unchanged at any size", async () => {
    const { a, b } = await two();
    const ids = ["a", "A", "a.b", "a.*", "a.>", "a b", "../a", "'; --", "%", "1", "01", "é😀"];
    const entries = (id) => [note(`${id}\0\ud800\n`.repeat(id === "a" ? 500_000 : 1))];
    await Promise.all(ids.map((id) => a.append(id, 0, entries(id), summary({ userId: id }))));
    for (const id of ids) {
      expect((await b.read(id, 0)).entries).toEqual(entries(id));
      await eventually(async () => expect((await b.list({ userId: id, limit: 9 })).ids).toEqual([id]));
    }
  });

  test("a long journal of large and small appends is read whole, from any head", async () => {
    const { a, b } = await two();
    const entries = Array.from({ length: 300 }, (_, n) =>
      note(`${n}`.padEnd(n < 25 ? 900_000 : n === 40 ? 2_500_000 : 0)),
    );
    const heads = [0];
    for (const [n, entry] of entries.entries()) {
      heads.push(await a.append("long", heads[n], [entry], n === 0 ? summary() : undefined));
      if (n % 100 === 0) await a.append(`other${n}`, 0, [note("other")], summary());
    }
    for (const from of [0, 30, 287, 288, 299])
      expect(await b.read("long", heads[from])).toEqual({ entries: entries.slice(from), head: heads[300] });
  });

  test("lists come newest first, in pages, by the latest summary", async () => {
    const { a, b } = await two();
    const head = await a.append("1", 0, [note(1)], summary());
    await a.append("2", 0, [note(1)], summary({ agent: "clerk" }));
    await a.append("3", 0, [note(1)], summary());
    await a.append("1", head, [note(2)], summary({ status: "PAUSED", dueAt: undefined }));

    await eventually(async () => {
      const { ids, cursor } = await b.list({ limit: 2 });
      expect(ids).toEqual(["3", "2"]);
      expect(await b.list({ limit: 2, cursor })).toEqual({ ids: ["1"] });
      expect(await b.list({ status: "READY", agent: "desk", limit: 1 })).toEqual({ ids: ["3"] });
      expect(await b.list({ status: "PAUSED", limit: 9 })).toEqual({ ids: ["1"] });
    });
  });

  test("the journals of no user can be listed alone", async () => {
    const { a, b } = await two();
    await a.append("theirs", 0, [note(1)], summary({ userId: "none" }));
    await a.append("nobody's", 0, [note(1)], summary());
    expect((await b.list({ userId: null, limit: 9 })).ids).toEqual(["nobody's"]);
  });

  // Asked for the last message of a subject whose last has been deleted, nats-server 2.9 says that there is none.
  test("a paused run stays listed when one that paused later moves on", async () => {
    const { a } = await two();
    const paused = async () => (await a.list({ status: "PAUSED", limit: 9 })).ids;
    await a.append("older", 0, [note(1)], summary({ status: "PAUSED", dueAt: undefined }));
    await expect.poll(paused, { timeout: 10_000 }).toEqual(["older"]);
    const head = await a.append("later", 0, [note(1)], summary({ status: "PAUSED", dueAt: undefined }));
    await expect.poll(paused, { timeout: 10_000 }).toEqual(["later", "older"]);
    await a.append("later", head, [note(2)], summary({ status: "SUCCEEDED", ended: true, dueAt: undefined }));

    await expect.poll(paused, { timeout: 10_000 }).toEqual(["older"]);
    await sleep(100);
    expect(await paused()).toEqual(["older"]);
  });

  test("an append that replaces erases what came before, and the index follows", async () => {
    const { a, b } = await two();
    const first = await a.append("r", 0, [note("secret")], summary({ userId: "u" }));
    const second = await a.append(
      "r",
      first,
      [note("more")],
      summary({ userId: "u", status: "SUCCEEDED", ended: true, dueAt: undefined }),
    );
    const pruned = summary({ kind: "pruned", agent: "", status: undefined, ended: true, dueAt: undefined });

    expect(await b.append("r", first, [note("stale")], pruned, true)).toBeUndefined();
    const head = await b.append("r", second, [note("gone")], pruned, true);
    expect(head).toBeGreaterThan(second);
    for (const from of [0, first, second]) expect(await a.read("r", from)).toEqual({ entries: [note("gone")], head });
    expect(await a.append("r", 0, [note("again")], summary())).toBeUndefined();
    for (const query of [{}, { userId: "u" }, { status: "SUCCEEDED" }, { agent: "desk" }]) {
      await expect.poll(async () => (await a.list({ ...query, limit: 10 })).ids, { timeout: 10_000 }).toEqual([]);
    }
  });

  test("a log that is replaced as soon as it begins is listed, once", async () => {
    const { a, b } = await two();
    const log = summary({ kind: "memory", userId: "u", agent: "", status: undefined, dueAt: undefined });
    let head = await a.append("m", 0, [note(0)], log);
    for (const n of [1, 2, 3]) {
      head = await a.append("m", head, [note(n)], undefined, true);
      expect((await b.list({ kind: "memory", userId: "u", limit: 10 })).ids).toEqual(["m"]);
    }
  });

  test("journals that are not runs are listed by their own kind and user", async () => {
    const { a, b } = await two();
    const log = (kind, userId) => summary({ kind, userId, agent: "", status: undefined, dueAt: undefined });
    await a.append("s1", 0, [note(1)], log("session", "u"));
    await a.append("s2", 0, [note(2)], log("session", "v"));
    await a.append("m", 0, [note(3)], log("memory", "u"));

    await expect
      .poll(async () => (await b.list({ kind: "session", limit: 10 })).ids, { timeout: 10_000 })
      .toEqual(["s2", "s1"]);
    await expect
      .poll(async () => (await b.list({ kind: "memory", userId: "u", limit: 10 })).ids, { timeout: 10_000 })
      .toEqual(["m"]);
    expect((await b.list({ userId: "u", limit: 10 })).ids).toEqual([]);
  });

  test("a watcher hears of others' appends until it stops", async () => {
    const { a, b } = await two();
    const heard = { kept: 0, stopped: 0 };
    b.watch("run", () => heard.stopped++)();
    b.watch("run", () => heard.kept++);
    await a.append("run", 0, [note(1)], summary());
    await eventually(() => expect(heard.kept).toBeGreaterThan(0));
    expect(heard.stopped).toBe(0);
  });

  test("work is offered when it is due, for the taker's agents, and has no live owner", async () => {
    const { a, b, owner, close } = await two();
    const runs = {
      owned: { owner },
      foreign: { agent: "clerk" },
      paused: { status: "PAUSED", dueAt: undefined },
      later: { status: "PAUSED", dueAt: Date.now() + 3_600_000 },
      free: {},
    };
    for (const [id, fields] of Object.entries(runs)) await a.append(id, 0, [note(1)], summary(fields));
    const offered = new Set();
    await b.sharedQueue?.serve(["desk"], () => {});
    const look = async (exceptOwners) => {
      for (const run of await b.due({ agents: ["desk"], exceptOwners, exceptIds: [], limit: 10 })) {
        offered.add(run.id);
        run.done?.(true);
      }
      return offered;
    };
    await eventually(async () => expect(await look([owner])).toEqual(new Set(["free"])));
    await close();
    await eventually(async () => expect(await look([])).toEqual(new Set(["free", "owned"])));
  });

  test("an owner that has closed is gone only once its effects are over", async () => {
    const { a, b, owner, close } = await two();
    expect(await a.renewLease()).toBeGreaterThan(Date.now());
    expect(await b.presenceOf(owner)).toBe("live");

    const effect = gate();
    await close(effect.opened);
    await eventually(async () => expect(await b.presenceOf(owner)).toBe("silent"));
    effect.open();
    await eventually(async () => expect(await b.presenceOf(owner)).toBe("gone"));
  });

  test("bytes and NUL characters reach a run that another runtime resumes", async () => {
    const store = await newStore();
    const odd = { bytes: new Uint8Array([0xff, 0, 0xfe]), buffer: Buffer.from([0xc3, 0x28]), text: "a\0b" };
    const tools = [
      tool({ name: "scan", execute: () => odd, stopsRun: true }),
      tool({ name: "file", execute: () => "Filed.", needsApproval: true }),
    ];
    const model = scriptedModel([{ toolCalls: [{ name: "scan" }, { name: "file" }] }]);
    const agents = [agent({ name: "desk", model, tools })];

    const { id, pending } = await (await start({ agents, store })).run("desk", "a\0b", { metadata: odd });
    const run = await (await start({ agents, store })).resume(id, { [pending[0].id]: { approve: true } });
    expect(run).toMatchObject({ status: "SUCCEEDED", input: "a\0b" });
    expect([run.metadata, run.output]).toStrictEqual([odd, odd]);
  });
}
