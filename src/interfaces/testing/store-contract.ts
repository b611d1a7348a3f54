import { deepStrictEqual as equal, ok } from "node:assert";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { DueQuery, Head, RunQuery, Store, StoreConnection, Summary, Written } from "../../../actors/index.ts";

/** How long a notice, a due run or a closed owner may take to show. */
const PATIENCE_MS = 10_000;
/** Nothing renews it here, so it must outlast a test that looks at it. */
const LEASE_MS = 6000;
const SILENT = { debug() {}, info() {}, warn() {}, error() {}, isLevelEnabled: () => false };

/** Two connections to an empty store. `owner` and `close` are the first's. */
interface Pair {
  readonly a: StoreConnection;
  readonly b: StoreConnection;
  readonly owner: string;
  close(effects?: Promise<unknown>): Promise<void>;
}

/** Declares, with any test runner's `test`, the tests that every store must pass. `newStore` gives an empty one. */
export function storeContract(
  newStore: () => Store | Promise<Store>,
  test: (name: string, run: () => Promise<void>) => unknown,
): void {
  for (const [name, check] of Object.entries(CHECKS))
    test(name, async () => {
      const store = await newStore();
      const owner = randomUUID();
      const a = await store.open({ owner, leaseMs: LEASE_MS, log: SILENT });
      const b = await store.open({ owner: randomUUID(), leaseMs: LEASE_MS, log: SILENT });
      let closing: Promise<void> | undefined;
      const close: Pair["close"] = (effects) => (closing ??= a.close(effects));
      try {
        await Promise.all([a.renewLease(), b.renewLease()]);
        await check({ a, b, owner, close });
      } finally {
        await Promise.all([close(), b.close()]);
      }
    });
}

const note = (value: unknown): Written => ({ type: "recorded", key: "note", value }) as Written;
const PAUSED = { status: "PAUSED", dueAt: undefined } as const;
const SUCCEEDED = { status: "SUCCEEDED", ended: true, dueAt: undefined } as const;
const NO_RUN = { agent: "", status: undefined, dueAt: undefined };

function summary(fields: Partial<Summary> = {}): Summary {
  const unowned = { userId: undefined, owner: undefined, dueAt: 0 };
  return { kind: "run", agent: "desk", status: "READY", ended: false, ...unowned, ...fields };
}

async function stored(store: StoreConnection, ...append: Parameters<StoreConnection["append"]>): Promise<Head> {
  const head = await store.append(...append);
  ok(head !== undefined && head > append[1], "an append at the latest head must give a higher one");
  return head;
}

function begin(store: StoreConnection, id: string, fields?: Partial<Summary>): Promise<Head> {
  return stored(store, id, 0, [note(0)], summary(fields));
}

async function holds(store: StoreConnection, id: string, from: Head, entries: Written[], head: Head): Promise<void> {
  const page = await store.read(id, from);
  equal([page.entries, page.head], [entries, head]);
}

async function listed(store: StoreConnection, query: Partial<RunQuery>): Promise<string[]> {
  return (await store.list({ limit: 10, ...query })).ids;
}

async function dueIds(store: StoreConnection, query: Partial<DueQuery>): Promise<string[]> {
  const runs = await store.due({ agents: ["desk"], exceptOwners: [], exceptIds: [], limit: 10, ...query });
  for (const run of runs) run.done?.(true);
  return runs.map(({ id }) => id);
}

async function eventually(look: () => unknown, expected: unknown): Promise<void> {
  for (const end = performance.now() + PATIENCE_MS; ; await sleep(20)) {
    try {
      return equal(await look(), expected);
    } catch (error) {
      if (performance.now() > end) throw error;
    }
  }
}

const CHECKS: Record<string, (pair: Pair) => Promise<void>> = {
  async "another connection reads an append at once, from any earlier head"({ a, b }) {
    await holds(b, "run", 0, [], 0);
    const first = await stored(a, "run", 0, [note(1), note(2)], summary());
    await begin(a, "other");
    const head = await stored(a, "run", first, [note(3)]);
    await holds(b, "run", 0, [note(1), note(2), note(3)], head);
    await holds(b, "run", first, [note(3)], head);
    await holds(b, "run", head, [], head);
  },

  async "an append at a stale head stores nothing, and indexes nothing"({ a, b }) {
    const first = await begin(a, "run");
    const head = await stored(a, "run", first, [note(1)]);
    for (const stale of [0, first])
      equal(await b.append("run", stale, [note(2), note(3)], summary({ status: "FAILED" })), undefined);
    equal(await b.append("missing", head, [note(4)], summary()), undefined);
    await holds(b, "run", 0, [note(0), note(1)], head);
    equal(await listed(b, { status: "READY" }), ["run"]);
  },

  async "of racing appends exactly one is stored"({ a, b }) {
    for (let round = 0, head = 0; round < 5; round++) {
      const heads = await Promise.all([a, b, a, b].map((each, n) => each.append("run", head, [note(n)], summary())));
      const [won = 0, ...others] = heads.filter((each) => each !== undefined);
      equal(others, []);
      await holds(a, "run", head, [note(heads.indexOf(won))], won);
      head = won;
    }
  },

  async "ids stay text, and entries come back unchanged at any size"({ a, b }) {
    const ids = ["a", "A", "a.b", "a.*", "a.>", "a b", "../a", "'; --", "%", "1", "01", "é😀", "\u001f[]"];
    const entries = (id: string): Written[] => [note(`${id}\0\ud800\n`.repeat(id === "a" ? 500_000 : 1))];
    await Promise.all(ids.map((id) => stored(a, id, 0, entries(id), summary({ userId: id }))));
    for (const id of ids) {
      equal((await b.read(id, 0)).entries, entries(id));
      equal(await listed(b, { userId: id }), [id]);
    }
  },

  async "a long journal of large and small appends is read whole, from any head"({ a, b }) {
    const lengthOf = (n: number): number => (n < 25 ? 900_000 : n === 40 ? 2_500_000 : 0);
    const entries = Array.from({ length: 300 }, (_, n) => note(`${n}`.padEnd(lengthOf(n))));
    const heads = [0];
    for (const [n, entry] of entries.entries()) {
      heads.push(await stored(a, "long", heads[n] as Head, [entry], n === 0 ? summary() : undefined));
      if (n % 100 === 0) await begin(a, `other${n}`);
    }
    for (const from of [0, 30, 287, 288, 299])
      await holds(b, "long", heads[from] as Head, entries.slice(from), heads[300] as Head);
  },

  async "lists come newest first, in pages, by the latest summary"({ a, b }) {
    const head = await begin(a, "1");
    await begin(a, "2", { agent: "clerk", userId: "none" });
    await begin(a, "3");
    await stored(a, "1", head, [note(1)], summary(PAUSED));
    const { ids, cursor } = await b.list({ limit: 2 });
    const last = await b.list({ limit: 2, cursor });
    equal([ids, last.ids, last.cursor], [["3", "2"], ["1"], undefined]);
    const ready = await b.list({ status: "READY", agent: "desk", limit: 1 });
    equal([ready.ids, ready.cursor], [["3"], undefined]);
    equal(await listed(b, { status: "PAUSED" }), ["1"]);
    equal(await listed(b, { userId: null }), ["3", "1"]);
  },

  async "lists keep to a tenant, and go from the oldest if asked"({ a, b }) {
    for (const [n, tenantId] of ["t", undefined, "t.*", "t", "t"].entries())
      await begin(a, `${n}`, { tenantId, userId: "u", createdAt: n + 1 });
    await begin(a, "log", { kind: "memory", tenantId: "t", ...NO_RUN });
    const { ids, cursor } = await b.list({ tenantId: "t", order: "oldest", limit: 2 });
    const last = await b.list({ tenantId: "t", order: "oldest", limit: 2, cursor });
    equal([ids, last.ids, last.cursor], [["0", "3"], ["4"], undefined]);
    equal(await listed(b, { tenantId: "t", userId: "u", status: "READY" }), ["4", "3", "0"]);
    equal(await listed(b, { tenantId: null }), ["1"]);
    equal(await listed(b, { tenantId: "t", kind: "memory" }), ["log"]);
  },

  async "a filter that a store may ignore never hides a match"({ a, b }) {
    const fields = { tenantId: "t", userId: "ann@example.com", sessionId: "s", createdAt: 5 };
    const shown = (...texts: string[]): Partial<Summary> => ({ ...fields, shown: texts as never });
    let head = await begin(a, "run", shown("Refund"));
    head = await stored(a, "run", head, [note(1)], summary(shown("Refund", "PAID")));
    await stored(a, "run", head, [note(2)], summary({ ...fields, ...PAUSED, isWaiting: true }));
    const words = ["refund", "paid", "example", "run"];
    const filters = [{ sessionId: "s" }, { since: 5, until: 6 }, { roots: true }, { waiting: true }, { words }];
    for (const query of [...filters, { lastTurns: true }, Object.assign({ tenantId: "t" }, ...filters)])
      equal(await listed(b, query), ["run"]);
  },

  async "a store that sums usage counts each stored call once, until it is erased"({ a, b }) {
    const usage = { inputTokens: 3, outputTokens: 1, costUsd: 0.5 };
    const call = (at: number, isCopy = false): Written =>
      Object.assign(note(0), { model: { id: "m", ms: 1, usage, at, isCopy } });
    const head = await stored(a, "run", 0, [call(1), call(1, true), call(86_400_000)], summary({ tenantId: "t" }));
    equal(await a.append("run", 0, [call(2)], summary()), undefined);
    const sums = await b.usage?.({ by: ["tenantId", "model", "day"], since: 2 });
    if (!sums) return;
    equal(sums, [{ group: ["t", "m", 1], ...usage }]);
    equal(await b.usage?.({ by: [] }), [{ group: [], inputTokens: 6, outputTokens: 2, costUsd: 1 }]);
    await stored(a, "run", head, [note("gone")], summary({ kind: "pruned", ended: true, ...NO_RUN }), true);
    equal(await b.usage?.({ by: [] }), []);
  },

  async "a store that counts its queue counts each tenant's roots that wait to start"({ a, b }) {
    const queued: Partial<Summary>[] = [{}, { status: "PENDING" }, { owner: "worker" }];
    const others: Partial<Summary>[] = [{ isChild: true }, { dueAt: 1 }, { status: "RUNNING" }, PAUSED, SUCCEEDED];
    for (const [n, fields] of [...queued, ...others].entries())
      await begin(a, `run ${n}`, { ...fields, tenantId: "t", rank: "1" });
    await begin(a, "of no tenant", { rank: "2" });
    const counts = await b.countQueued?.();
    if (counts) equal(counts.map(({ rank, count }) => `${rank}: ${count}`).sort(), ["1: 3", "2: 1"]);
  },

  async "a paused run stays listed when one that paused later moves on"({ a }) {
    await begin(a, "older", PAUSED);
    equal(await listed(a, { status: "PAUSED" }), ["older"]);
    const head = await begin(a, "later", PAUSED);
    equal(await listed(a, { status: "PAUSED" }), ["later", "older"]);
    await stored(a, "later", head, [note(1)], summary(SUCCEEDED));
    equal(await listed(a, { status: "PAUSED" }), ["older"]);
    // A store may tidy its index after a listing.
    await sleep(100);
    equal(await listed(a, { status: "PAUSED" }), ["older"]);
  },

  async "an append that replaces erases what came before, and the index follows"({ a, b }) {
    const first = await begin(a, "r", { userId: "u" });
    const second = await stored(a, "r", first, [note("secret")], summary({ userId: "u", ...SUCCEEDED }));
    const pruned = summary({ kind: "pruned", ended: true, ...NO_RUN });
    equal(await b.append("r", first, [note("stale")], pruned, true), undefined);
    const head = await stored(b, "r", second, [note("gone")], pruned, true);
    for (const from of [0, first, second]) await holds(a, "r", from, [note("gone")], head);
    equal(await a.append("r", 0, [note("again")], summary()), undefined);
    for (const query of [{}, { userId: "u" }, { status: "SUCCEEDED" }, { agent: "desk" }] as const)
      equal(await listed(a, query), []);
  },

  async "journals that are not runs are listed once, by their own kind and user"({ a, b }) {
    await begin(a, "s1", { kind: "session", userId: "u", ...NO_RUN });
    await begin(a, "s2", { kind: "session", userId: "v", ...NO_RUN });
    let head = await begin(a, "m", { kind: "memory", userId: "u", ...NO_RUN });
    for (const n of [1, 2, 3]) {
      head = await stored(a, "m", head, [note(n)], undefined, true);
      equal(await listed(b, { kind: "memory", userId: "u" }), ["m"]);
    }
    equal(await listed(b, { kind: "session" }), ["s2", "s1"]);
    equal(await listed(b, { userId: "u" }), []);
  },

  async "a watcher hears of others' appends until it stops"({ a, b }) {
    const heard = new Set<string>();
    b.watch("run", () => heard.add("stopped"))();
    b.watch("run", () => heard.add("kept"));
    await begin(a, "run");
    await eventually(() => [...heard], ["kept"]);
  },

  async "a run is due from its time, to those with its agent, unless its owner is live"({ a, b, owner, close }) {
    await begin(a, "owned", { owner });
    await begin(a, "foreign", { agent: "clerk" });
    await begin(a, "paused", PAUSED);
    await begin(a, "later", { ...PAUSED, dueAt: Date.now() + 3_600_000 });
    await begin(a, "expired", { ...PAUSED, dueAt: Date.now() });
    await begin(a, "free");
    await b.sharedQueue?.serve(["desk"], () => {});
    const given = new Set<string>();
    const look = async (exceptOwners: string[]): Promise<string[]> => {
      for (const id of await dueIds(b, { exceptOwners })) given.add(id);
      return [...given].sort();
    };
    await eventually(() => look([owner]), ["expired", "free"]);
    await close();
    await eventually(() => look([]), ["expired", "free", "owned"]);
  },

  async "a run with a version is due only to those with that version, and is listed under its agent"({ a, b }) {
    await begin(a, "old", { version: "1" });
    await begin(a, "plain");
    await begin(a, "new", { version: "2.0 *" });
    await b.sharedQueue?.serve(["desk@2.0 *"], () => {});
    await eventually(() => dueIds(b, { agents: ["desk@2.0 *"] }), ["new"]);
    equal(await listed(b, { agent: "desk" }), ["new", "plain", "old"]);
  },

  async "due runs come by rank, then by arrival"({ a, b }) {
    for (const [id, rank] of Object.entries({ d: "b0", c: "a1", b: "b0", a: "9f" })) await begin(a, id, { rank });
    // A shared queue keeps an order of its own, and gives each run once.
    if (b.sharedQueue) return equal(await dueIds(b, { limit: 0 }), []);
    equal(await dueIds(b, { onlyTimers: true }), []);
    equal(await dueIds(b, {}), ["a", "c", "d", "b"]);
    equal(await dueIds(b, { exceptIds: ["c"], limit: 2 }), ["a", "d"]);
  },

  async "an owner that has closed is gone only once its effects are over"({ a, b, owner, close }) {
    ok((await a.renewLease()) > Date.now());
    equal(await b.presenceOf(owner), "live");
    const effect = new AbortController();
    await close(new Promise((resolve) => effect.signal.addEventListener("abort", resolve)));
    await eventually(() => b.presenceOf(owner), "silent");
    effect.abort();
    await eventually(() => b.presenceOf(owner), "gone");
  },
};
