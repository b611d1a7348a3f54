import { dirname } from "node:path";
import { agent, sqliteStore } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test, vi } from "vitest";
import { durableStores } from "../support/each-store.ts";
import { startProcess } from "../support/processes.ts";
import { recordingLogger, scratchStorePath, start } from "../support/world.ts";

const desk = agent({ name: "desk", model: scriptedModel(["Done."]) });
const MIB = 2 ** 20;

async function storeRuns(store, ...inputs) {
  const client = await start({ agents: [desk], store, workers: 0, maxInputBytes: 100 * MIB });
  for (const [id, metadata] of inputs) await client.spawn(desk, "Hi", { id, metadata });
  await client.close();
}

test("a worker whose heap cannot hold a run leaves it for one that can, and serves the others", async () => {
  const path = scratchStorePath();
  await storeRuns(sqliteStore(path), ["large", { scan: "x".repeat(60 * MIB) }], ["small"]);
  vi.stubEnv("NODE_OPTIONS", "--max-old-space-size=64");
  const small = startProcess(new URL("../support/ledger-desk-process.mjs", import.meta.url), { folder: dirname(path) });
  vi.unstubAllEnvs();

  await small.call("open");
  expect((await small.call("wait", "small")).status).toBe("SUCCEEDED");
  await expect(small.call("wait", "large")).rejects.toMatchObject({
    code: "UNREADABLE_RUN",
    message: expect.stringContaining("--max-old-space-size"),
  });
  expect((await (await start({ agents: [desk], store: sqliteStore(path) })).wait("large")).status).toBe("SUCCEEDED");
});

describe.each(durableStores())("on $name", ({ make }) => {
  test("a run whose readers keep dying is counted before it is read, and then left alone", async () => {
    const { store } = make();
    await storeRuns(store, ["large", { scan: "x".repeat(5 * MIB) }]);
    // A worker on this store gets no further than the reading, like one that dies in it.
    let reads = 0;
    const deadly = {
      async open(options) {
        const connection = await store.open(options);
        const read = connection.read.bind(connection);
        connection.read = async (...args) => {
          const page = await read(...args);
          if (args[0] !== "large" || page.isTooLarge) return page;
          reads++;
          throw new Error("out of memory");
        };
        return connection;
      },
    };
    for (let life = 0; life < 3; life++) {
      const logger = recordingLogger();
      const worker = await start({ agents: [desk], store: deadly, maxRecoveries: 1, logger });
      await vi.waitFor(() => expect(logger.lines).toContainEqual(expect.objectContaining({ runId: "large" })), 10_000);
      await worker.run(desk, "Hi");
      await worker.close();
    }
    expect(reads).toBe(2);

    const reader = await start({ store });
    await expect(reader.get("large")).rejects.toMatchObject({ code: "UNREADABLE_RUN" });
    expect((await reader.list()).runs).toHaveLength(3);
    await start({ agents: [desk], store, maxRecoveries: 2 });
    await vi.waitFor(async () => expect((await reader.get("large")).status).toBe("SUCCEEDED"), 10_000);
  });
});
