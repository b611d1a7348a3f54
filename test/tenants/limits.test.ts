import { setTimeout as sleep } from "node:timers/promises";
import { agent, memoryStore, workflow } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { durableStores } from "../support/each-store.ts";
import { served } from "../support/http.ts";
import { gate, start } from "../support/world.ts";

const perTenant = (running) => (run) => [{ key: `tenant:${run.tenantId}`, running }];
const acme = { tenantId: "acme" };

/** An agent whose runs take a moment, or last until `held` opens if their input begins with "hold". */
function clerk() {
  const held = gate();
  const seen = { began: [] as string[], atWork: 0, most: 0 };
  const model = scriptedModel(async ({ messages }) => {
    const input = messages.at(-1)?.content as string;
    seen.began.push(input);
    seen.most = Math.max(seen.most, ++seen.atWork);
    await (input.startsWith("hold") ? held.opened : sleep(5));
    seen.atWork--;
    return "Done.";
  });
  const hasBegun = (input) => vi.waitFor(() => expect(seen.began).toContain(input), 10_000);
  return { desk: agent({ name: "desk", model }), seen, hasBegun, release: held.open };
}

const statuses = (runs) => new Set(runs.map(({ status }) => status));
const SUCCEEDED = new Set(["SUCCEEDED"]);
const stores = [{ name: "memory", make: () => ({ store: memoryStore() }) }, ...durableStores()];

describe.each(stores)("limits on $name", ({ make }) => {
  test("hold across runtimes, also those that were not given them", async () => {
    const { store } = make();
    const { desk, seen, release } = clerk();
    const options = { agents: [desk], store, limits: perTenant(3) };
    const runtimes = [await start(options), await start(options), await start({ ...options, workers: 0 })];
    await start({ agents: [desk], store });
    const runs = Promise.all(Array.from({ length: 30 }, (_, n) => runtimes[n % 3].run(desk, `hold ${n}`, acme)));
    await vi.waitFor(() => expect(seen.atWork).toBe(3), 10_000);
    await sleep(300);
    release();
    expect(statuses(await runs)).toEqual(SUCCEEDED);
    expect(seen.most).toBe(3);
  });

  test("take back a place that nobody gave up", async () => {
    const { store } = make();
    const { desk } = clerk();
    const open = async (options) => {
      const inner = await store.open(options);
      const append = (id, head, entries, ...more) =>
        entries.some(({ type }) => type === "limit.left")
          ? Promise.reject(new Error("Killed"))
          : inner.append(id, head, entries, ...more);
      return new Proxy(inner, { get: (_, name) => ({ append })[name] ?? inner[name]?.bind?.(inner) ?? inner[name] });
    };
    const dying = await start({ agents: [desk], store: { open }, limits: perTenant(1) });
    await dying.run(desk, "first", acme);
    await dying.close();
    const next = await start({ agents: [desk], store, limits: perTenant(1) });
    await next.forget.run((await next.list()).runs[0].id);
    expect((await next.run(desk, "second", acme)).status).toBe("SUCCEEDED");
  });
});

test("a run over its limit holds no worker, and can be cancelled or expire", async () => {
  const { desk, seen, hasBegun, release } = clerk();
  const runtime = await start({ agents: [desk], workers: 2, limits: perTenant(1) });
  const [holder, cancelled, last] = await Promise.all(
    ["hold", "b", "c"].map((each) => runtime.spawn(desk, each, acme)),
  );
  const late = await runtime.run(desk, "late", { ...acme, deadline: new Date(Date.now() + 30) });
  expect(late.error.code).toBe("DEADLINE_PASSED");
  expect((await runtime.run(desk, "other", { tenantId: "bolt" })).status).toBe("SUCCEEDED");
  expect((await runtime.get(last.id)).status).toBe("READY");
  await cancelled.cancel();
  await holder.cancel();
  await hasBegun("c");
  release();
  expect(seen.began).toEqual(["hold", "other", "c"]);
});

test("those who wait for a shared limit go by priority, and then take turns", async () => {
  const { desk, seen, hasBegun, release } = clerk();
  const runtime = await start({ agents: [desk], limits: () => [{ key: "bank", running: 1 }] });
  const handles = [await runtime.spawn(desk, "hold")];
  await hasBegun("hold");
  for (const input of ["a1", "a2", "a3", "b1", "b2", "c!"])
    handles.push(await runtime.spawn(desk, input, { tenantId: input[0], priority: input === "c!" ? 1 : 0 }));
  await sleep(20);
  release();
  await Promise.all(handles.map((handle) => handle.result()));
  expect(seen.began).toEqual(["hold", "c!", "a1", "b1", "a2", "b2", "a3"]);
});

test("keys in any order, sessions, children and spawned runs cannot deadlock", async () => {
  const { desk, seen } = clerk();
  const spawned = [];
  const job = workflow({
    name: "job",
    inputSchema: z.number(),
    async run(_, context) {
      spawned.push((await context.spawn(desk, "spawned")).id);
      return (await context.run(desk, "child")).output;
    },
  });
  const limits = ({ input }) => (input % 2 ? ["a", "b"] : ["b", "a", "b"]).map((key) => ({ key, running: 1 }));
  const runtime = await start({ agents: [job, desk], workers: 1, limits });
  const runs = Array.from({ length: 9 }, (_, n) => runtime.run(job, n, { sessionId: `s${n % 3}` }));
  expect(statuses(await Promise.all(runs))).toEqual(SUCCEEDED);
  expect(statuses(await Promise.all(spawned.map((id) => runtime.wait(id))))).toEqual(SUCCEEDED);
  expect(seen).toMatchObject({ most: 1, began: { length: 18 } });
});

test("a paused run does not count, and waits for a place when its timer ends", async () => {
  const { desk, seen, hasBegun, release } = clerk();
  const nap = workflow({
    name: "nap",
    inputSchema: z.string(),
    async run(_, context) {
      await context.sleep("nap", 300);
      return (await context.run(desk, "woken")).output;
    },
  });
  const runtime = await start({ agents: [nap, desk], limits: perTenant(1) });
  const { id, status } = await runtime.run(nap, "Go", acme);
  expect(status).toBe("PAUSED");
  await runtime.spawn(desk, "hold", acme);
  await hasBegun("hold");
  await vi.waitFor(async () => expect((await runtime.get(id)).pending).toEqual([]), 5000);
  await sleep(50);
  expect(seen.began).toEqual(["hold"]);
  release();
  expect((await runtime.wait(id, { until: "ended" })).output).toBe("Done.");
});

test("a limit stays exact while its log is shortened", async () => {
  const { desk, seen } = clerk();
  const options = { agents: [desk], store: memoryStore(), limits: perTenant(8) };
  const runtimes = [await start(options), await start(options)];
  const runs = await Promise.all(Array.from({ length: 600 }, (_, n) => runtimes[n % 2].run(desk, "Go", acme)));
  expect(statuses(runs)).toEqual(SUCCEEDED);
  expect(seen.most).toBe(8);
});

test("`limits` is asked once for each root: a fork and a tick too, but not a request that joins", async () => {
  const { desk } = clerk();
  const limits = vi.fn(perTenant(1));
  const runtime = await start({ agents: [desk], limits });
  const request = { ...acme, id: "one", userId: "ann", metadata: { plan: "free" } };
  await runtime.run(desk, "Go", request);
  await runtime.run(desk, "Go", request);
  await runtime.fork("one", { id: "two" });
  expect(limits.mock.calls.flat()).toEqual(
    ["one", "two"].map((id) => ({ ...request, id, agent: "desk", input: "Go" })),
  );
  await start({ agents: [desk], limits, schedules: [{ name: "tick", cron: "* * * * * *", agent: desk, input: "Go" }] });
  await vi.waitFor(() => expect(limits.mock.lastCall[0].id).toMatch(/^tick@/), 5000);
});

test.each([
  [() => [{ key: "k", running: 0 }], /0\.running/],
  [() => [{ key: "", running: 1 }], /0\.key/],
  [() => ({ key: "k", running: 1 }), /a list/],
  [async () => [], /promise/],
  [() => JSON.parse("{"), /`limits` threw/],
])("bad limits are refused, and store nothing: %s", async (limits, message) => {
  const { desk } = clerk();
  const runtime = await start({ agents: [desk], limits });
  for (const id of [undefined, "one"])
    await expect(runtime.run(desk, "Go", { id })).rejects.toMatchObject({
      code: "INVALID_OPTION",
      message: expect.stringMatching(message),
    });
  expect((await runtime.list()).runs).toEqual([]);
});

test.each(stores.filter(({ name }) => /memory|NATS/.test(name)))(
  "one tenant cannot fill the queue on $name",
  async ({ make }) => {
    const { desk, hasBegun, release } = clerk();
    const runtime = await start({ agents: [desk], store: make().store, workers: 1, maxQueued: 10 });
    await runtime.spawn(desk, "hold");
    await hasBegun("hold");
    const flood = Array.from({ length: 20 }, () => runtime.run(desk, "Go", acme));
    expect((await flood.at(-1)).error).toMatchObject({ code: "QUEUE_FULL", message: expect.stringContaining("share") });
    const other = await runtime.spawn(desk, "Go", { tenantId: "bolt" });
    release();
    expect((await other.result()).status).toBe("SUCCEEDED");
    expect((await Promise.all(flood)).filter(({ status }) => status === "SUCCEEDED")).toHaveLength(5);
  },
);

describe.each(stores.filter(({ name }) => name !== "NATS"))("a front end with no workers, on $name", ({ make }) => {
  const front = (store, desk) => start({ agents: [desk], store, workers: 0, maxQueued: 10, limits: perTenant(1) });
  /** How many of so many runs, all sent at once, are admitted. */
  async function admitted(runtime, count, options) {
    const handles = await Promise.all(Array.from({ length: count }, () => runtime.spawn("desk", "hold", options)));
    const runs = await Promise.all(handles.map(({ id }) => runtime.get(id)));
    return runs.filter(({ error }) => error?.code !== "QUEUE_FULL").length;
  }

  test("gives each tenant its share of what waits in the store, whoever put it there", async () => {
    const { store } = make();
    const { desk, release } = clerk();
    const first = await front(store, desk);
    await first.spawn(desk, "hold", { ...acme, id: "one" });
    expect(await admitted(first, 20, acme)).toBe(4);
    expect((await first.spawn(desk, "hold", { ...acme, id: "one" })).id).toBe("one");
    expect((await first.get("one")).status).toBe("READY");

    // A worker takes them all, and all but one wait there for their limit.
    await start({ agents: [desk], store });
    await vi.waitFor(async () => expect((await first.list({ status: "RUNNING" })).runs).toHaveLength(1), 10_000);
    const second = await front(store, desk);
    expect(await admitted(second, 20, acme)).toBe(1);
    expect(await admitted(second, 20, { tenantId: "bolt", sessionId: "s" })).toBe(3);

    release();
    await vi.waitFor(async () => expect((await first.run(desk, "Go", acme)).status).toBe("SUCCEEDED"), 10_000);
  });

  test("keeps room for others when a tenant is past its share, and has maxQueued for no tenant", async () => {
    const { store } = make();
    const { desk } = clerk();
    expect(await admitted(await start({ agents: [desk], store, workers: 0 }), 30, acme)).toBe(30);
    const runtime = await front(store, desk);
    expect([await admitted(runtime, 1, acme), await admitted(runtime, 20, {})]).toEqual([0, 5]);
  });
});

test.each([1, 0])(
  "a server with %i workers tells a caller who is over their share when to come back",
  async (workers) => {
    const { desk, hasBegun, release } = clerk();
    const authenticate = (request) => ({ userId: "ann", tenantId: request.headers.get("authorization").slice(7) });
    const { as } = await served([desk], { authenticate }, { workers, maxQueued: 2 });
    if (workers > 0) await Promise.all([as("acme").run({ input: "hold", wait: false }), hasBegun("hold")]);
    await as("acme").run({ wait: false });
    const chat = { model: "desk", messages: [{ role: "user", content: "Hi" }] };
    for (const [path, body] of [
      ["/v1/runs", { agent: "desk", input: "Hi" }],
      ["/v1/runs", { agent: "desk", input: "Hi", wait: false }],
      ["/v1/ui/desk", { id: "s", messages: [{ id: "m", role: "user", parts: [{ type: "text", text: "Hi" }] }] }],
      ["/v1/ag-ui/desk", { threadId: "s", runId: "r", messages: [{ id: "m", role: "user", content: "Hi" }] }],
      ["/v1/chat/completions", chat],
      ["/v1/chat/completions", { ...chat, stream: true }],
    ]) {
      const response = await as("acme").send(path, { method: "POST", body: JSON.stringify(body) });
      expect([response.status, response.headers.get("retry-after")]).toEqual([429, "1"]);
      expect(response.headers.get("x-should-retry")).not.toBe("false");
      expect((await response.json()).error.code).toBe("QUEUE_FULL");
    }
    expect((await as("bolt").run({ wait: false })).body.status).toBe("READY");
    release();
  },
);
