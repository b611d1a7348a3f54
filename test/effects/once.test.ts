import { graph, tool } from "troupe";
import { describe, expect, test, vi } from "vitest";
import { asking, bank, declined, everyStore, refund, viaClerk } from "../support/bank.ts";
import { durableStores } from "../support/each-store.ts";
import { collect, gate, start } from "../support/world.ts";

const once = ({ order }) => order;
const UNKNOWN = [{ kind: "outcome_unknown", tool: "refund" }];
const ann = { userId: "ann" };

describe.each(everyStore())("on $name", ({ make }) => {
  test("an order is refunded once, however many runs on however many runtimes ask", async () => {
    const { runtime, desk, paid, another } = await bank({ once }, { store: make().store, workers: 2 });
    const runtimes = [runtime, await another()];
    const runs = await Promise.all(
      Array.from({ length: 12 }, (_, n) => runtimes[n % 2].run(desk, asking([refund(`${n % 3}`, n), refund("9")]))),
    );

    expect(runs.map(({ status }) => status)).toEqual(runs.map(() => "SUCCEEDED"));
    expect(paid.map(({ order }) => order).sort()).toEqual(["0", "1", "2", "9"]);
  });

  test("a call waits for one that is under way, and holds no worker meanwhile", async () => {
    const { runtime, desk, paid, mishaps, another, told } = await bank({ once }, { store: make().store, workers: 1 });
    const slow = gate();
    mishaps.push(slow.opened);
    await runtime.spawn(desk, asking(refund()));
    await vi.waitFor(() => expect(paid).toHaveLength(1));
    const other = await another();
    const waiter = await other.spawn(desk, asking(refund()));

    expect((await other.run(desk, asking(refund("8")))).status).toBe("SUCCEEDED");
    expect((await other.get(waiter.id)).status).toBe("RUNNING");
    slow.open();
    expect((await waiter.result()).status).toBe("SUCCEEDED");
    expect([paid.length, (await other.messages(waiter.id))[2].content]).toMatchObject([
      2,
      expect.stringMatching(/done earlier/),
    ]);
    expect(told()).toMatch(/^receipt/);
  });

  test("of two rulings the first wins", async () => {
    const { runtime, desk, paid, mishaps, answer } = await bank({ once }, { store: make().store });
    mishaps.push(new Error("HTTP 502"));
    const runs = [await runtime.run(desk, asking(refund())), await runtime.run(desk, asking(refund("7", 50)))];
    expect(runs.map(({ pending }) => pending)).toMatchObject([UNKNOWN, UNKNOWN]);

    await Promise.all(runs.map((run) => answer(run, { retry: true })));
    for (const { id } of runs) expect((await runtime.wait(id)).status).toBe("SUCCEEDED");
    expect(paid).toHaveLength(2);
  });
});

test("a later call gets the stored result unasked, and another user's learns only that it was done", async () => {
  const { runtime, desk, paid, answer, told } = await bank({ once, needsApproval: true });
  await answer(await runtime.run(desk, asking(refund("7", 4200)), ann), { approve: true });

  expect((await runtime.run(desk, asking(refund("7", 1)), ann)).status).toBe("SUCCEEDED");
  expect(told()).toMatch(/^receipt 1\n.*done earlier, with {"order":"7","cents":4200}/);
  expect((await runtime.run(desk, asking(refund("7", 1)), { userId: "bob" })).status).toBe("SUCCEEDED");
  expect(told()).toMatch(/^This has been done already[^\d]*$/);
  expect(paid).toHaveLength(1);
});

test("the key comes from the approved arguments, and a call that is not approved takes none", async () => {
  const { runtime, desk, paid, answer } = await bank({ once, needsApproval: true });
  const [left, edited, third] = await Promise.all([1, 2, 3].map(() => runtime.run(desk, asking(refund("7")))));
  await answer(edited, { approve: true, args: { order: "8", cents: 1 } });
  await answer(third, { approve: true });
  await answer(left, { approve: true });

  expect(paid.map(({ order }) => order)).toEqual(["8", "7"]);
});

test("after a sure failure the next call goes ahead, with a new idempotency key", async () => {
  const { runtime, desk, keys, paid, mishaps } = await bank({ once });
  mishaps.push(declined());
  await runtime.run(desk, asking(refund(), refund(), refund()));

  expect([paid.length, new Set(keys).size]).toEqual([1, 2]);
});

test("after any other error nothing starts until it is ruled on, and no other user sees the ruling", async () => {
  const { runtime, desk, paid, mishaps, answer } = await bank({ once });
  mishaps.push(new Error("The mail failed"));
  await runtime.run(desk, asking(refund()), { ...ann, id: "anns-run" });
  const bobs = await runtime.run(desk, asking(viaClerk(refund("7", 1))), { userId: "bob" });
  await answer(await runtime.run(desk, asking(refund("7", 2)), ann), { result: "ann's receipt" });

  expect([bobs.pending, (await runtime.wait(bobs.id)).status, paid.length]).toMatchObject([UNKNOWN, "SUCCEEDED", 1]);
  expect(JSON.stringify([bobs, await collect(runtime.events(bobs.id))])).not.toMatch(/anns-run|receipt/);
  expect(JSON.stringify(await runtime.messages(bobs.children[0].id))).not.toMatch(/receipt/);
});

test("reconcile is shown the attempt in doubt, and not the call that asks", async () => {
  const reconcile = vi.fn(() => ({ result: "found" }));
  const { runtime, desk, keys, mishaps } = await bank({ once, reconcile });
  mishaps.push(new Error("The mail failed"));
  const first = await runtime.run(desk, asking(refund("7", 4200)));
  await runtime.run(desk, asking(refund("7", 1)));

  expect(reconcile.mock.calls).toMatchObject([[{ cents: 4200 }, { runId: first.id, idempotencyKey: keys[0] }]]);
});

test("a waiter pauses when the claimant is cancelled, and so frees its session", async () => {
  const { runtime, desk, paid, mishaps } = await bank({ once });
  const stuck = gate();
  mishaps.push(stuck.opened);
  const claimant = await runtime.spawn(desk, asking(refund()));
  await vi.waitFor(() => expect(paid).toHaveLength(1));
  const waiter = await runtime.spawn(desk, asking(refund()), { sessionId: "s" });
  await claimant.cancel();

  expect((await waiter.result()).pending).toMatchObject(UNKNOWN);
  expect((await runtime.run(desk, asking(), { sessionId: "s" })).output).toBe("Done.");
  stuck.open();
});

test("a waiter pauses while an external call is out, and goes on by itself once that is answered", async () => {
  const { runtime, desk, answer, told } = await bank({ once, execute: undefined, external: true });
  const out = await runtime.run(desk, asking(refund()));
  const waiter = await runtime.run(desk, asking(refund()));
  expect([out.pending, waiter.pending]).toMatchObject([[{ kind: "external" }], UNKNOWN]);

  await answer(out, { result: "paid by hand" });
  expect([(await runtime.wait(waiter.id)).status, told()]).toMatchObject([
    "SUCCEEDED",
    expect.stringMatching(/^paid by hand/),
  ]);
});

test("a call whose own child asks for the same key does not wait for itself", async () => {
  const execute = async (_, { run }) => (await run("clerk", asking(refund()))).output;
  const { runtime, desk } = await bank({ once, execute });

  expect((await runtime.run(desk, asking(refund()))).pending).toMatchObject(UNKNOWN);
});

test("two calls whose children each ask for the other's key do not wait for ever", async () => {
  const both = gate();
  let started = 0;
  const execute = async ({ order }, { run }) => {
    if (++started === 2) both.open();
    await both.opened;
    return (await run("clerk", asking(refund(order === "7" ? "8" : "7")))).output;
  };
  const { runtime, desk } = await bank({ once, execute });
  const runs = await Promise.all(["7", "8"].map((order) => runtime.run(desk, asking(refund(order)))));

  expect(runs.map(({ status }) => status)).toEqual(["PAUSED", "PAUSED"]);
});

test("another user's idempotent call never gets the first one's idempotency key", async () => {
  const { runtime, desk, keys, mishaps } = await bank({ once, effect: "idempotent" });
  mishaps.push(new Error("The mail failed"));
  await runtime.run(desk, asking(refund()), ann);

  expect([(await runtime.run(desk, asking(refund()), { userId: "bob" })).pending, keys.length]).toMatchObject([
    UNKNOWN,
    1,
  ]);
});

test("a graph's task takes its key from its slot", async () => {
  const execute = vi.fn(({ item }) => new Map([[item, new Date(0)]]));
  const pay = { each: ({ input }) => input, once: ({ item }) => item, execute };
  const payroll = graph({ name: "payroll", tasks: { pay } });
  const runtime = await start({ agents: [payroll], workers: 1 });
  await runtime.run(payroll, [1, 2, 1]);

  expect((await runtime.run(payroll, [3, "2"])).output.pay).toEqual([3, 2].map((n) => new Map([[n, new Date(0)]])));
  expect(execute).toHaveBeenCalledTimes(3);
});

test.each([undefined, "", Number.NaN, {}])("a key of %j stops the call, and a read cannot have one", async (key) => {
  const { runtime, desk, paid, told } = await bank({ once: () => key });
  await runtime.run(desk, asking(refund()));

  expect([paid, told()]).toMatchObject([
    [],
    expect.stringMatching(/`once` of "refund" must give some text or a number/),
  ]);
  expect(() => tool({ name: "look", effect: "read", once, execute() {} })).toThrow(/no effect to make `once`/);
});

describe.each(durableStores())("on $name", ({ make }) => {
  test.each(["run", "user"])("forget.%s erases the result, and the key stays taken", async (what) => {
    const { store, contents } = make();
    const { runtime, desk, paid, told } = await bank({ once }, { store });
    const { id } = await runtime.run(desk, asking(refund("order-of-ann")), ann);
    await runtime.forget[what](what === "run" ? id : "ann");
    expect(await contents()).not.toMatch(/order-of-ann|receipt 1/);

    await runtime.run(desk, asking(refund("order-of-ann")), ann);
    expect([paid.length, told()]).toMatchObject([1, expect.stringMatching(/^This has been done already/)]);
  });
});
