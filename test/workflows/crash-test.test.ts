import { TroupeError, workflow } from "troupe";
import { crashTest } from "troupe/testing";
import { expect, test } from "vitest";
import { DAY } from "../support/workflows.ts";

function shop({ effect = "write", napMs = 5 } = {}) {
  const ledger = [];
  const agent = workflow({
    name: "order",
    async run(_, context) {
      const { data } = await context.receive("paid", { timeoutMs: DAY });
      await context.sleep("cool-off", napMs);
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

test("crashTest says so when a sleep outlasts its time", async () => {
  await expect(check({ napMs: DAY })).rejects.toThrow('waits for timer for "cool-off"');
});
