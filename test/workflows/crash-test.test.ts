import { TroupeError, workflow } from "troupe";
import { crashTest } from "troupe/testing";
import { expect, test } from "vitest";
import { DAY } from "../support/workflows.ts";

function shop({ effect = "write" } = {}) {
  const ledger = [];
  const agent = workflow({
    name: "order",
    async run(_, context) {
      const { data } = await context.receive("paid", { timeoutMs: DAY });
      await context.sleep("cool-off", DAY);
      await context.approve("ship");
      await context
        .step("dispatch", () => Promise.reject(new TroupeError("TOOL_FAILED", "Out of stock.")))
        .catch(() => context.step("refund", () => void ledger.push(data), { effect }));
      return "refunded";
    },
  });
  return { agent, observe: () => ledger };
}

const check = (options) => crashTest({ setup: () => shop(options), input: "7", signals: [{ name: "paid", data: 42 }] });

test("crashTest takes a workflow through its signal, sleep and approval", async () => {
  expect(await check()).toMatchObject({ findings: [], failures: 4 });
  expect((await check({ effect: "idempotent" })).findings).toContainEqual(
    expect.objectContaining({ kind: "different_world", crash: expect.stringContaining("refund") }),
  );
});

test("crashTest skips time in order, and sees spawned runs through", async () => {
  const sent = [];
  const setup = () => {
    const ledger = [];
    sent.push(ledger);
    const remind = workflow({
      name: "remind",
      run: (day, context) => context.sleep("wait", DAY).then(() => context.step("mail", () => void ledger.push(day))),
    });
    const agent = workflow({
      name: "dunning",
      async run(_, context) {
        const paid = context.receive("paid", { timeoutMs: 2.5 * DAY });
        let day = 0;
        while (await Promise.race([paid, context.sleep(`day ${day}`, DAY).then(() => true)])) day++;
        await context.spawn(remind, day);
        return day;
      },
    });
    return { agent, agents: [remind], observe: () => ledger };
  };
  expect((await crashTest({ setup, input: "7" })).findings).toEqual([]);
  expect(sent[0]).toEqual([2]);
});
