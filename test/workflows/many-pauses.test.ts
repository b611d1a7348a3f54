// A run that pauses often is kept in memory between pauses. Nothing that a user sees may depend on that.

import { agent, memoryStore, tool, workflow } from "troupe";
import { describe, expect, test } from "vitest";
import { durableStores } from "../support/each-store.ts";
import { pausedOn } from "../support/workflows.ts";
import { gate, start } from "../support/world.ts";

const ROUNDS = 16;
/** Enough for the run to be kept. */
const MANY = 12;

const approve = (runtime, { id, pending }) => runtime.resume(id, { [pending[0].id]: { approve: true } });

async function approveMany(runtime, paused, count = MANY) {
  let run = paused;
  for (let n = 0; n < count; n++) run = await approve(runtime, run);
  return run;
}

function payroll({ each, ...options } = {}) {
  const seen = { walks: 0, paid: [] };
  const flow = workflow({
    name: "payroll",
    ...options,
    async run(_, context) {
      seen.walks++;
      for (let n = 0; n < ROUNDS; n++) {
        await context.approve(`ok-${n}`, { n });
        await context.step(`pay-${n}`, () => seen.paid.push(n));
        await each?.(context, n);
      }
      return "done";
    },
  });
  return { flow, seen };
}

const EVERYONE = Array.from({ length: ROUNDS }, (_, n) => n);

describe.each([{ name: "memory", make: () => ({ store: memoryStore() }) }, ...durableStores()])(
  "on $name",
  ({ make }) => {
    test("a kept run sees the work that another runtime has done on it", async () => {
      const { flow, seen } = payroll();
      const { store } = make();
      const [here, there] = [await start({ store, agents: [flow] }), await start({ store, agents: [flow] })];
      const run = await approveMany(there, await approveMany(here, await here.run(flow, {})), 2);
      expect(await here.get(run.id)).toEqual(run);
      expect((await approveMany(here, run, 2)).output).toBe("done");
      expect(seen.paid).toEqual(EVERYONE);
    });

    test("a kept run takes the signals that another runtime has stored, in order", async () => {
      const tally = workflow({
        name: "tally",
        async run(_, context) {
          const got = [];
          while (got.length < ROUNDS) got.push((await context.receive("n")).data);
          return got;
        },
      });
      const { store } = make();
      const worker = await start({ store, agents: [tally] });
      const client = await start({ store, agents: [tally], workers: 0 });
      let run = await worker.run(tally, {});
      for (const n of EVERYONE) {
        await (n < MANY ? worker : client).signal(run.id, "n", n);
        run = await worker.wait(run.id);
      }
      expect(run.output).toEqual(EVERYONE);
    });

    test("a kept run that another runtime forgets is gone here too", async () => {
      const { flow } = payroll();
      const { store } = make();
      const [here, there] = [await start({ store, agents: [flow] }), await start({ store, workers: 0 })];
      const run = await approveMany(here, await here.run(flow, {}));
      await there.cancel(run.id);
      await there.forget.run(run.id);
      await expect(here.get(run.id)).rejects.toMatchObject({ code: "RUN_PRUNED" });
    });
  },
);

test("a kept function goes on where it paused, and a run that was given out does not change", async () => {
  const { flow, seen } = payroll();
  const runtime = await start({ agents: [flow] });
  const run = await approveMany(runtime, await runtime.run(flow, {}));
  const { walks } = seen;
  expect((await approveMany(runtime, run, ROUNDS - MANY)).output).toBe("done");
  expect([seen.walks, seen.paid]).toEqual([walks, EVERYONE]);
  expect(run.tasks.map(({ name }) => name)).toEqual(EVERYONE.slice(0, MANY).map((n) => `pay-${n}`));
});

test("dependencies are still made anew after each pause", async () => {
  let opened = 0;
  const isLatest = [];
  const { flow } = payroll({
    dependencies: { connection: () => ++opened },
    each: (context) => isLatest.push(context.dependencies.connection === opened),
  });
  const runtime = await start({ agents: [flow] });
  await approveMany(runtime, await runtime.run(flow, {}));
  expect(new Set(isLatest)).toEqual(new Set([true]));
});

test("a function that asked for a step while it was paused runs again from the top", async () => {
  const late = gate();
  const { flow } = payroll({
    async each(context, n) {
      if (n !== MANY - 1) return;
      await Promise.all([context.receive("go"), late.opened.then(() => context.step("late", () => 1))]);
    },
  });
  const runtime = await start({ agents: [flow] });
  const { id } = await approveMany(runtime, await runtime.run(flow, {}));
  late.open();
  await runtime.signal(id, "go");
  expect((await pausedOn(runtime, id, [`approval ok-${MANY}`])).tasks.at(-1).name).toBe("late");
});

test("cancelling aborts the signal that a kept function holds", async () => {
  const reached = gate();
  const { flow } = payroll({
    each: (context, n) => n === MANY && context.step("hang", () => new Promise(() => reached.open(context.signal))),
  });
  const runtime = await start({ agents: [flow] });
  const run = await approveMany(runtime, await runtime.run(flow, {}));
  const resumed = approve(runtime, run);
  const signal = await reached.opened;
  expect(signal.aborted).toBe(false);
  await runtime.cancel(run.id);
  expect([(await resumed).status, signal.aborted]).toEqual(["CANCELLED", true]);
});

test.each([
  ["fixed", () => "Pay."],
  ["changing", (round) => `Pay. It is day ${round >> 2}.`],
])("with %s instructions, a kept agent sends what one read from the store does", async (_, instructionsAt) => {
  async function requestsOf(isKept) {
    const requests = [];
    let round = 0;
    const generate = async ({ messages, tools }) => {
      const id = `c${requests.push({ messages, tools })}`;
      const sources = requests.length % 5 === 0 ? [{ source: `https://example.com/${id}`, text: id }] : undefined;
      return tools.length === 0
        ? { text: "Done.", toolCalls: [], finishReason: "stop" }
        : { text: "", sources, toolCalls: [{ id, name: "pay", arguments: "{}" }], finishReason: "tool_calls" };
    };
    const desk = agent({
      name: "desk",
      model: { id: "payer", generate },
      instructions: () => instructionsAt(round),
      tools: [tool({ name: "pay", description: "Pays.", needsApproval: true, execute: () => "Paid. ".repeat(100) })],
      maxToolCalls: ROUNDS,
      contextBudget: 2000,
    });
    const options = { store: memoryStore(), agents: [desk] };
    const first = await start(options);
    let run = await first.run(desk, "Go");
    while (run.status === "PAUSED") {
      const runtime = isKept ? first : await start(options);
      if (round++ === MANY + 1) await runtime.steer(run.id, "Be quick.");
      run = await approve(runtime, run);
    }
    expect([run.output, requests.length]).toEqual(["Done.", ROUNDS + 1]);
    return { requests, sources: run.sources };
  }
  expect(await requestsOf(true)).toEqual(await requestsOf(false));
});
