import { setTimeout as delay } from "node:timers/promises";
import { graph, workflow } from "troupe";
import { describe, expect, test } from "vitest";
import { durableStores } from "../support/each-store.ts";
import { ended, pausedOn } from "../support/workflows.ts";
import { start } from "../support/world.ts";

const yes = ({ pending }) => ({ [pending[0].id]: { approve: true } });

function refund(fee, { before, after, done = [] } = {}) {
  return workflow({
    name: "refund",
    dependencies: { fees: async () => ({ fee }) },
    async run(_, context) {
      const price = await context.step("price", () => done.push("price") && 100);
      await before?.(context);
      const cents = price - context.dependencies.fees.fee;
      await context.approve("pay", { cents });
      await after?.(context);
      return context.step("send", () => done.push("send") && cents);
    },
  });
}

describe.each(durableStores())("on $name", ({ make }) => {
  async function pausedUnder(agent) {
    const { store } = make();
    const runtime = await start({ store, agents: [agent] });
    const run = await runtime.run(agent, {});
    return { runtime, run, deploy: (next) => start({ store, agents: [next], logLevel: "silent" }) };
  }

  test.each([
    ["a root", (flow) => flow],
    ["a child", (flow) => graph({ name: "desk", tasks: { refund: { agent: flow } } })],
  ])("an answer to %s whose args have changed is refused, and nothing is stored or run", async (_, wrap) => {
    const done = [];
    const { runtime, run, deploy } = await pausedUnder(wrap(refund(0, { done })));
    await runtime.close();

    const changed = await deploy(wrap(refund(5, { done })));
    await expect(changed.resume(run.id, yes(run))).rejects.toMatchObject({
      code: "CODE_CHANGED",
      message: expect.stringContaining('"pay"'),
    });
    expect(await changed.get(run.id)).toEqual(run);
    await changed.close();

    const restored = await deploy(wrap(refund(0, { done })));
    expect((await restored.resume(run.id, yes(run))).status).toBe("SUCCEEDED");
    expect(done).toEqual(["price", "send"]);
  });

  test.each([
    ["signal", (context) => context.receive("go")],
    ["timer", (context) => context.sleep("go", 300)],
  ])("a run that a %s wakes is left for the code that was approved", async (kind, after) => {
    const { runtime, run, deploy } = await pausedUnder(refund(0, { after }));
    await runtime.resume(run.id, yes(run));
    await runtime.close();

    const done = [];
    const changed = await deploy(refund(5, { after, done }));
    await (kind === "signal" ? changed.signal(run.id, "go") : delay(500));
    expect((await changed.get(run.id)).pending.map(({ tool }) => tool)).not.toContain("pay");
    await changed.close();

    expect((await ended(await deploy(refund(0, { after })), run.id)).output).toBe(100);
    expect(done).toEqual([]);
  });

  test("an approval that changes behind a new step is asked again", async () => {
    const { runtime, run, deploy } = await pausedUnder(refund(0));
    await runtime.close();
    const done = [];
    const before = (context) => context.step("audit", () => done.push("audit"));
    const changed = await deploy(refund(5, { before, done }));
    await changed.resume(run.id, yes(run));
    expect((await pausedOn(changed, run.id, ["approval pay"])).pending[0].args).toEqual({ cents: 95 });
    expect(done).toEqual(["audit"]);
  });
});
