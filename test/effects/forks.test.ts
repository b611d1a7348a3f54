import { graph } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test } from "vitest";
import { asking, bank, declined, everyStore, refund, viaClerk } from "../support/bank.ts";
import { start } from "../support/world.ts";

describe.each(everyStore())("on $name", ({ make }) => {
  test.each([
    ["a run's", refund()],
    ["a child's", viaClerk(refund())],
  ])("of the forks that inherit %s approval, only one pays", async (_, call) => {
    const { runtime, desk, paid, answer } = await bank({ needsApproval: true }, { store: make().store });
    const { id } = await runtime.run(desk, asking(call));
    await runtime.cancel(id);
    const first = await runtime.fork(id);
    await runtime.cancel(first.id);
    const forks = [await runtime.fork(id), await runtime.fork(id), await runtime.fork(first.id)];
    const edited = (n) => ({ approve: true, args: { order: "7", cents: n } });

    const ended = await Promise.all(forks.map((fork, n) => answer(fork, edited(n))));
    expect([ended.map(({ status }) => status), paid.length]).toEqual([forks.map(() => "SUCCEEDED"), 1]);
  });
});

test("a fork of a paused run needs repeatEffects, and then makes a call of its own", async () => {
  const { runtime, desk, keys, answer } = await bank({ needsApproval: true });
  const paused = await runtime.run(desk, asking(refund()));
  await expect(runtime.fork(paused.id)).rejects.toMatchObject({
    code: "FORK_REPEATS_EFFECTS",
    message: expect.stringMatching(/cancel it/),
  });

  await answer(await runtime.fork(paused.id, { repeatEffects: true }), { approve: true });
  await answer(paused, { approve: true });
  expect(new Set(keys).size).toBe(2);
});

test("a retry that is ruled in one fork is not made again by a later one", async () => {
  const { runtime, desk, mishaps, paid, answer } = await bank();
  mishaps.push(new Error("HTTP 504"));
  const { id } = await runtime.run(desk, asking(refund()));
  await runtime.cancel(id);
  const [one, other] = [await runtime.fork(id), await runtime.fork(id)];
  await answer(one, { retry: true });

  expect([(await runtime.wait(other.id)).status, (await runtime.fork(id)).status]).toEqual(["SUCCEEDED", "SUCCEEDED"]);
  expect(paid.map(({ key }) => key)).toEqual([paid[0].key, paid[0].key]);
});

test.each([
  ["may have happened keeps its key", "idempotent", [new Error("socket hang up"), new Error("409")], 1],
  ["was refused gets a new key", "write", [declined()], 2],
])("a task that %s, and only one fork makes it", async (_, effect, errors, keysUsed) => {
  const attempts = errors.length + 1;
  const keys = [];
  const execute = (_, { idempotencyKey }) =>
    keys.push(idempotencyKey) < attempts ? Promise.reject(errors.shift()) : "charged";
  const checkout = graph({ name: "checkout", tasks: { charge: { effect, execute } } });
  const runtime = await start({ agents: [checkout] });
  const { id } = await runtime.run(checkout, "order 7");
  const forks = await Promise.all([runtime.fork(id), runtime.fork(id)]);

  expect(forks.map(({ output }) => output)).toEqual([{ charge: "charged" }, { charge: "charged" }]);
  expect([keys.length, new Set(keys).size]).toEqual([attempts, keysUsed]);
});

test("a fork from before a reply shares nothing with the calls that the reply made", async () => {
  const orders = ["7", "9"];
  const model = scriptedModel([() => ({ toolCalls: [refund(orders.shift())] }), "Done."]);
  const { runtime, desk, paid, answer } = await bank({ needsApproval: true }, {}, { model });
  const { id } = await runtime.cancel((await runtime.run(desk, "Go")).id);
  const waiting = await runtime.cancel((await runtime.fork(id)).id);
  await answer(await runtime.fork(id), { approve: true });
  await answer(await runtime.fork(waiting.id, { at: 2 }), { approve: true });

  expect(paid.map(({ order }) => order)).toEqual(["7", "9"]);
});
