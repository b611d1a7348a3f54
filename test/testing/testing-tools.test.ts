import { readFileSync } from "node:fs";
import { join } from "node:path";
import { agent, graph, tool } from "troupe";
import { crashTest, recordedModel, scriptedModel } from "troupe/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { collect, scratchFolder, start, textOf } from "../support/world.ts";

const script = [{ toolCalls: [{ name: "refund" }] }, "Refunded."];

/** A desk whose refund takes no notice of its key, unless `dedupes`. */
function desk(options, dedupes = false) {
  const ledger = [];
  const keys = new Set();
  const execute = (_, { idempotencyKey }) => {
    if (!dedupes || !keys.has(idempotencyKey)) ledger.push("paid");
    keys.add(idempotencyKey);
    return "paid";
  };
  return {
    agent: agent({
      name: "desk",
      model: scriptedModel(script),
      tools: [tool({ name: "refund", execute, ...options })],
    }),
    observe: () => ledger,
  };
}

describe("crashTest", () => {
  test("finds nothing wrong with a write that needs approval, and counts the crashes that need a person", async () => {
    const report = await crashTest({ setup: () => desk({ needsApproval: true }), input: "Refund" });

    expect(report.findings).toEqual([]);
    expect(report.crashes).toBeGreaterThanOrEqual(10);
    expect(report.unknownOutcomes).toBeGreaterThan(0);
  });

  test("catches a tool that is wrongly marked idempotent, and passes one that is", async () => {
    const { findings } = await crashTest({ setup: () => desk({ effect: "idempotent" }), input: "Refund" });
    expect(findings[0]).toEqual({
      kind: "different_world",
      crash: 'after the idempotent call "refund"',
      message: expect.stringMatching(/'paid', 'paid'.*Check that these are idempotent: refund/),
    });

    expect((await crashTest({ setup: () => desk({ effect: "idempotent" }, true), input: "Refund" })).findings).toEqual(
      [],
    );
  });

  test.each([
    [{ retry: true }, "repeated_write"],
    [{ result: "paid" }, "different_world"],
  ])("catches a reconcile that always says %j", async (finding, kind) => {
    const { findings } = await crashTest({ setup: () => desk({ reconcile: () => finding }), input: "Refund" });

    expect(findings).toContainEqual(expect.objectContaining({ kind }));
  });

  test.each([
    ["in the same words", () => "Refund", {}, []],
    [
      "in other words",
      (turn) => `Refund, try ${turn}`,
      {},
      [{ kind: "repeated_write", crash: expect.stringMatching(/"refund" threw/) }],
    ],
    ["in other words, of a tool with `once`", (turn) => `Refund, try ${turn}`, { once: () => "order 7" }, []],
  ])("fails each write after its effect, with a model that asks again %s", async (_, memo, options, findings) => {
    const setup = () => {
      const refund = tool({
        name: "refund",
        inputSchema: z.object({ memo: z.string() }),
        execute: () => "paid",
        ...options,
      });
      const model = scriptedModel(({ messages }) =>
        messages.length === 1 || messages.at(-1).isError
          ? { toolCalls: [{ name: "refund", args: { memo: memo(messages.length) } }] }
          : "Refunded.",
      );
      return { agent: agent({ name: "desk", model, tools: [refund] }) };
    };

    expect(await crashTest({ setup, input: "Refund" })).toMatchObject({ failures: 2, findings });
  });

  test("goes through a graph and its agents, and catches a task that keeps its result outside the journal", async () => {
    const setup = (keepsAside) => () => {
      const { agent: clerk, observe } = desk({});
      const aside = [];
      const count = { effect: "read", execute: () => (keepsAside ? aside.push(1) : 1) };
      return {
        observe,
        agent: graph({
          name: "flow",
          tasks: { count, ask: { agent: clerk }, note: { after: ["ask"], execute: () => "noted" } },
        }),
      };
    };

    expect((await crashTest({ setup: setup(false), input: "Go" })).findings).toEqual([]);
    expect((await crashTest({ setup: setup(true), input: "Go" })).findings[0].kind).toBe("lost_work");
  });

  test("refuses a run that does not succeed by itself", async () => {
    await expect(crashTest({ setup: () => desk({ execute: undefined, external: true }), input: "Go" })).rejects.toThrow(
      /waits for external for "refund"/,
    );
  });
});

test("recorded replies play back with no model, and a changed prompt says what to do", async () => {
  const path = join(scratchFolder(), "replies/desk.json");
  const tools = [tool({ name: "refund", execute: () => "paid" })];
  const run = async (model, input) =>
    collect((await start({ agents: [agent({ name: "desk", model, tools })] })).stream("desk", input));
  const offline = recordedModel(scriptedModel([]), path, { record: false });

  await run(recordedModel(scriptedModel(script), path, { record: true }), "Refund");
  expect(Object.keys(JSON.parse(readFileSync(path, "utf8")))).toHaveLength(2);
  expect(textOf(await run(offline, "Refund"))).toBe("Refunded.");
  expect((await run(offline, "Something else")).at(-1).run.error.message).toMatch(/Something else.*TROUPE_RECORD/);
});
