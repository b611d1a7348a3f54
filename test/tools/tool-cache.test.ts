import { setTimeout as sleep } from "node:timers/promises";
import { tool } from "troupe";
import { expect, test, vi } from "vitest";
import { calling } from "../support/calls.ts";
import { collect } from "../support/world.ts";

async function profileDesk(body, cache = {}, options = {}, runtimeOptions = {}) {
  const execute = vi.fn(body);
  const profile = tool({ name: "profile", effect: "read", cache: { ttlMs: 60_000, ...cache }, execute });
  const { runtime, desk, results } = await calling([profile], [{ name: "profile" }], options, runtimeOptions);
  const ask = async (runOptions = {}) => {
    await runtime.run(desk, "Who am I?", runOptions);
    return results()[0];
  };
  return { runtime, execute, ask };
}

test("each user gets their own cached profile, and a hit is journaled as a result", async () => {
  const { ask, execute, runtime } = await profileDesk((_, { userId }) => `I am ${userId}`);
  const answers = [await ask({ userId: "a" }), await ask({ userId: "b" }), await ask({ userId: "a", id: "hit" })];
  expect(answers).toEqual(["I am a", "I am b", "I am a"]);
  expect(execute).toHaveBeenCalledTimes(2);
  expect(await collect(runtime.events("hit"))).toContainEqual(
    expect.objectContaining({ type: "tool.finished", result: "I am a" }),
  );
  expect([await ask(), await ask({ userId: "undefined" })]).toEqual(["I am undefined", "I am undefined"]);
  expect(execute).toHaveBeenCalledTimes(4);
});

test("other scopes, or another key, are another entry", async () => {
  const { ask, execute } = await profileDesk(() => "ok", { key: (_, { metadata }) => metadata.tenant });
  for (const options of [{ scopes: ["a", "b"] }, { scopes: ["b", "a"] }, {}, { metadata: { tenant: 1 } }])
    await ask(options);
  expect(execute).toHaveBeenCalledTimes(3);
});

test("errors are not cached, and results expire", async () => {
  const { ask, execute } = await profileDesk(() => "ok", { ttlMs: 5 });
  execute.mockRejectedValueOnce(new Error("down"));
  expect([await ask(), await ask()]).toEqual(["Error: down", "ok"]);
  await sleep(20);
  await ask();
  expect(execute).toHaveBeenCalledTimes(3);
});

test("a full cache drops the result used longest ago", async () => {
  const { ask, execute } = await profileDesk(() => "x".repeat(1000), {}, {}, { toolCacheBytes: 3000 });
  for (const userId of "abacab") await ask({ userId });
  expect(execute.mock.calls.map(([, { userId }]) => userId).join("")).toBe("abcb");
});

test("hooks see every hit, and cannot change what is cached", async () => {
  const afterTool = [({ result }) => void result.seen++];
  const { ask } = await profileDesk(() => ({ seen: 0 }), {}, { hooks: { afterTool } });
  expect([await ask(), await ask(), await ask()]).toEqual(Array(3).fill('{"seen":1}'));
});

test("only a read can be cached", () => {
  expect(() => tool({ name: "pay", cache: { ttlMs: 1 }, execute() {} })).toThrow(/"read"/);
});
