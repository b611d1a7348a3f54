import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { agent, memoryStore, workflow } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { blocker } from "../support/cast.ts";
import { durableStores } from "../support/each-store.ts";
import { gate, start } from "../support/world.ts";

function clerkAndLog() {
  const model = scriptedModel(["Done."]);
  const served = () => model.requests.map(({ messages }) => messages.at(-1)?.content as string);
  return { clerk: agent({ name: "clerk", model }), served };
}

test("runs start by priority, then tenants in turn, then deadline, then arrival", async () => {
  const job = fc.record({
    tenantId: fc.constantFrom("acme", "bolt", "core", undefined),
    priority: fc.integer({ min: 0, max: 1 }),
    year: fc.constantFrom(3000, 0),
  });
  const inOrder = fc.asyncProperty(fc.array(job, { maxLength: 30, size: "max" }), async (jobs) => {
    const { clerk, served } = clerkAndLog();
    const busy = blocker();
    const runtime = await start({ agents: [clerk, busy.agent], workers: 1 });
    const { release } = await busy.occupy(runtime);
    const handles = [];
    for (const [i, { year, ...options }] of jobs.entries())
      handles.push(await runtime.spawn(clerk, `${i}`, { ...options, deadline: year ? new Date(year, 0) : undefined }));
    await Promise.all([release(), ...handles.map((handle) => handle.result())]);

    const order = served().map((i) => ({ ...jobs[i], i: Number(i) }));
    const lane = (run) => order.filter((other) => other.priority === run.priority && other.tenantId === run.tenantId);
    const round = (run) => lane(run).indexOf(run);
    expect(order).toHaveLength(jobs.length);
    expect(order).toEqual(order.toSorted((a, b) => b.priority - a.priority || round(a) - round(b)));
    for (const run of order) expect(lane(run)).toEqual(lane(run).sort((a, b) => b.year - a.year || a.i - b.i));
  });
  await fc.assert(inOrder, { seed: 3, numRuns: 25 });
});

describe.each([{ name: "memory", make: () => ({ store: memoryStore() }) }, ...durableStores()])(
  "runs that wait on $name",
  ({ make }) => {
    test("are not held up by another tenant's many children", async () => {
      const { store } = make();
      const [began, queued, order] = [gate(), gate(), []];
      const model = scriptedModel(async ({ messages }) => {
        order.push(messages.at(-1).content);
        began.open();
        return queued.opened.then(() => sleep(40, "Done."));
      });
      const clerk = agent({ name: "clerk", model });
      const run = (_, context) =>
        Promise.all(Array.from({ length: 20 }, () => context.run(clerk, "child"))).then(() => "");
      const agents = [workflow({ name: "wide", inputSchema: z.string(), run }), clerk];
      const front = await start({ agents, store, workers: 0 });
      await start({ agents, store, workers: 1 });
      const wide = await front.spawn("wide", "Go", { tenantId: "acme" });
      await began.opened;
      const other = await front.spawn(clerk, "other", { tenantId: "bolt" });
      await sleep(200);
      queued.open();
      await Promise.all([wide.result(), other.result()]);
      expect(order).toHaveLength(21);
      expect(order.indexOf("other")).toBeLessThan(10);
    });

    test.each([1, 4])("take turns for %i workers, behind two floods", async (workers) => {
      const { store } = make();
      const { clerk, served } = clerkAndLog();
      const front = await start({ agents: [clerk], store, workers: 0 });
      const handles = [];
      for (const [tenantId, count] of [
        ["acme", 20],
        [undefined, 20],
        ["bolt", 2],
        ["core", 2],
      ] as const)
        for (let n = 0; n < count; n++) handles.push(await front.spawn(clerk, `${tenantId} ${n}`, { tenantId }));
      await start({ agents: [clerk], store, workers });
      await Promise.all(handles.map((handle) => handle.result()));

      expect(served()).toHaveLength(44);
      const first = served().slice(0, workers === 1 ? 8 : 16);
      for (const tenant of ["acme", "undefined", "bolt", "core"])
        expect(first).toEqual(expect.arrayContaining([`${tenant} 0`, `${tenant} 1`]));
    });
  },
);
