import { scheduler, setTimeout as sleep } from "node:timers/promises";
import { agent, graph, memoryStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { start } from "../support/world.ts";

const id = "r";

test("a run that outgrows maxRunBytes fails, keeps the result that it has, and starts nothing more", async () => {
  const fetched = [];
  const page = { each: () => [1, 2, 3, 4, 5], execute: ({ item }) => fetched.push(item) && "é".repeat(20_000) };
  const crawl = graph({ name: "crawl", concurrency: 1, tasks: { page } });
  const run = await (await start({ agents: [crawl], maxRunBytes: 100_000 })).run(crawl, "Go");
  expect(run).toMatchObject({ status: "FAILED", unknownEffects: [], error: { code: "RUN_TOO_LARGE" } });
  expect(run.error.message).toContain("maxRunBytes");
  expect(fetched).toEqual([1, 2, 3]);
});

test("steering that would take a run past maxRunBytes is refused", async () => {
  const pay = tool({ name: "pay", needsApproval: true, execute: () => "Paid." });
  const desk = agent({ name: "desk", tools: [pay], model: scriptedModel([{ toolCalls: [{ name: "pay" }] }, "Done."]) });
  const runtime = await start({ agents: [desk], maxRunBytes: 100_000 });
  const { pending } = await runtime.run(desk, "x".repeat(60_000), { id });
  await expect(runtime.steer(id, "x".repeat(60_000))).rejects.toMatchObject({ code: "RUN_TOO_LARGE" });
  expect((await runtime.resume(id, { [pending[0].id]: { approve: true } })).status).toBe("SUCCEEDED");
});

test.each([false, true])(
  "a reply that the store never takes is asked for ever less often, and then no more (steered: %s)",
  async (isSteered) => {
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "Date"] });
    onTestFinished(() => void vi.useRealTimers());
    const store = memoryStore();
    const cramped = {
      async open(options) {
        const connection = await store.open(options);
        const append = connection.append.bind(connection);
        connection.append = (...args) =>
          JSON.stringify(args[2]).length > 10_000 ? Promise.reject(new Error("disk full")) : append(...args);
        return connection;
      },
    };
    const askedAt = [];
    const model = scriptedModel(async () => {
      askedAt.push(Date.now());
      // What came before the reply is stored apart from it. Stored only by a later try, it would count as progress.
      await scheduler.yield();
      return sleep(5, "word ".repeat(5000));
    });
    const desk = agent({ name: "desk", model });
    const client = await start({ agents: [desk], store, workers: 0 });
    await client.spawn(desk, "Write a book", { id });
    if (isSteered) await client.steer(id, "Be brief.");
    await start({ agents: [desk], store: cramped });

    for (let second = 0; second < 60 && !(await client.get(id)).error; second++) {
      await sleep(20);
      await vi.advanceTimersByTimeAsync(1000);
    }
    expect((await client.get(id)).error.code).toBe("CRASH_LOOP");
    expect(askedAt).toHaveLength(5);
    expect(askedAt[4] - askedAt[3]).toBeGreaterThanOrEqual(4000);
  },
);

test("work is stored unasked, also after fake timers have swallowed a turn of the event loop", async () => {
  const model = scriptedModel(["Hi."]);
  const runtime = await start({ agents: [agent({ name: "desk", model })] });
  vi.useFakeTimers();
  await runtime.run("desk", "Hi").finally(() => vi.useRealTimers());

  // Nothing commits for this run, which waits for its model, unless the journal does so by itself.
  const stuck = agent({ name: "stuck", model: scriptedModel(() => new Promise(() => {})) });
  const other = await start({ agents: [stuck] });
  const heard = [];
  other.on(({ type }) => heard.push(type));
  other.run(stuck, "Hi").catch(() => {});
  await vi.waitFor(() => expect(heard).toContain("step.started"), { timeout: 500 });
});
