import { tool } from "troupe";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { calling } from "../support/calls.ts";
import { gate } from "../support/world.ts";

const refundTool = (options = {}) =>
  tool({
    name: "refund",
    inputSchema: z.object({ cents: z.int() }),
    needsApproval: true,
    execute: vi.fn(({ cents }) => `paid ${cents}`),
    ...options,
  });
const refundOf = (cents) => ({ name: "refund", args: { cents } });

test.each([
  [{ approve: true }, "paid 5"],
  [{ approve: true, args: { cents: 3 } }, 'paid 3\n[An approver changed its arguments to {"cents":3}.]'],
  [{ approve: false, reason: "Too much" }, expect.stringMatching(/rejected.*Too much/)],
])("after the answer %j the finished sibling keeps its result", async (answer, expected) => {
  const inspect = tool({ name: "inspect", execute: vi.fn(() => "looks fine") });
  const { runtime, desk, results } = await calling([inspect, refundTool()], [{ name: "inspect" }, refundOf(5)]);

  const { id, status, pending } = await runtime.run(desk, "Go");
  expect(status).toBe("PAUSED");
  expect(pending).toMatchObject([{ kind: "approval", tool: "refund", args: { cents: 5 }, path: ["desk"] }]);

  expect(await runtime.resume(id, { [pending[0].id]: answer })).toMatchObject({ status: "SUCCEEDED", pending: [] });
  expect(results()).toEqual(["looks fine", expected]);
  expect(inspect.execute).toHaveBeenCalledOnce();
});

test("three pauses in one turn have stable ids, and the model waits for the last answer", async () => {
  const { runtime, desk, model, results } = await calling([refundTool()], [1, 2, 3].map(refundOf));
  const { id, pending } = await runtime.run(desk, "Go");

  for (const left of [2, 1]) {
    const run = await runtime.resume(id, { [pending[left].id]: { approve: true, args: { cents: left * 10 } } });
    expect(run.pending).toEqual(pending.slice(0, left));
    expect(model.requests).toHaveLength(1);
  }
  await runtime.resume(id, { [pending[0].id]: { approve: true } });
  expect(results().map((result) => result.split("\n")[0])).toEqual(["paid 1", "paid 10", "paid 20"]);
});

test("a call can be approved while its sibling is still running", async () => {
  const paid = gate();
  const slow = tool({ name: "slow", execute: () => paid.opened });
  const { runtime, desk } = await calling(
    [slow, refundTool({ execute: () => paid.open() })],
    [{ name: "slow" }, refundOf(5)],
  );

  const { id } = await runtime.spawn(desk, "Go");
  await expect.poll(() => runtime.get(id)).toMatchObject({ status: "RUNNING", pending: [{ tool: "refund" }] });
  const { pending } = await runtime.get(id);
  expect((await runtime.resume(id, { [pending[0].id]: { approve: true } })).status).toBe("SUCCEEDED");
});

test.each([[{ approve: "yes" }], [{ result: "paid" }], [{ approve: true, args: { cents: "all" } }], [null]])(
  "the wrong answer %j is refused and leaves the question open",
  async (answer) => {
    const refund = refundTool();
    const { runtime, desk } = await calling([refund], [refundOf(5)]);
    const { id, pending } = await runtime.run(desk, "Go");

    await expect(runtime.resume(id, { [pending[0].id]: answer })).rejects.toMatchObject({ code: "INVALID_ANSWER" });
    expect(await runtime.get(id)).toMatchObject({ status: "PAUSED", pending });
    expect(refund.execute).not.toHaveBeenCalled();
  },
);

test("a function decides which calls need approval, and one that throws lets nothing through", async () => {
  const needsApproval = async ({ cents }) => (cents === 13 ? Promise.reject(new Error("rules are down")) : cents > 100);
  const refund = refundTool({ needsApproval });
  const { runtime, desk } = await calling([refund], [5, 13, 500].map(refundOf));

  expect((await runtime.run(desk, "Go")).pending).toMatchObject([{ args: { cents: 500 } }]);
  expect(refund.execute).toHaveBeenCalledExactlyOnceWith({ cents: 5 }, expect.anything());
});

test("a model cannot talk its way past approval or into another status", async () => {
  const refund = refundTool();
  const call = { name: "refund", args: { cents: 5, approve: true, status: "SUCCEEDED" } };
  const { runtime, desk } = await calling([refund], [call, { name: "run.succeeded" }]);

  expect((await runtime.run(desk, "Go")).status).toBe("PAUSED");
  expect(refund.execute).not.toHaveBeenCalled();
});
