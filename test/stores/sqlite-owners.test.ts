import { renameSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Sqlite from "better-sqlite3";
import { sqliteStore } from "troupe";
import { expect, onTestFinished, test, vi } from "vitest";
import { Lease } from "../../actors/dispatch/lease.ts";
import { eventually, ledgerWorld } from "../support/ledger-world.ts";
import { recordingLogger, scratchFolder } from "../support/world.ts";

/** A process in the middle of a write, and how its presence looks to a connection of this one. */
async function paying(leaseMs = 15_000) {
  const world = ledgerWorld();
  const payer = await world.elsewhere({ faults: { reconciled: "hold before" }, leaseMs });
  payer.begin("run", "reconciled", { id: "r" });
  await world.held();
  const db = new Sqlite(world.path);
  const owner = db.prepare("SELECT owner FROM leases").pluck().get();
  const onlooker = await sqliteStore(world.path).open({ owner: "onlooker", leaseMs, log: recordingLogger() });
  const lease = new Lease(onlooker, leaseMs, recordingLogger());
  await lease.taken;
  onTestFinished(() => onlooker.close().then(() => void db.close()));
  onTestFinished(() => lease.stop());
  return { world, payer, db, presence: () => lease.presenceOf(owner) };
}

test.each([
  ["copies the store's folder", ({ payer }) => payer.call("copyFolder", scratchFolder())],
  ["has had its lock file deleted", ({ world }) => rmSync(`${world.path}-owners`, { recursive: true })],
])("an owner that %s keeps its run, and pays once", async (_, mishap) => {
  const scene = await paying();
  await mishap(scene);
  expect(await scene.presence()).toBe("live");
  const other = await scene.world.here();
  await scene.payer.call("release");
  expect((await other.wait("r")).output).toBe("reconciled done");
  expect(scene.world.ledger("reconciled")).toHaveLength(1);
});

test("an owner that has lost its lock is only silent when frozen, and gone once dead", async () => {
  const { payer, presence } = await paying(600);
  await payer.call("copyFolder", scratchFolder());
  payer.freeze();
  await eventually(async () => expect(await presence()).toBe("silent"));
  await payer.kill();
  expect(await presence()).toBe("gone");
});

test("an owner whose process cannot be seen is gone only once its lock and its lease both are", async () => {
  const { payer, db, presence } = await paying(3000);
  await payer.kill();
  db.exec("UPDATE leases SET holder = json_set(holder, '$.pidSpace', 'another container')");
  expect(await presence()).toBe("live");
  await eventually(async () => expect(await presence()).toBe("gone"));
});

test("a process that has copied the store goes on storing runs after another has opened and closed it", async () => {
  const world = ledgerWorld();
  const worker = await world.elsewhere();
  await worker.call("copyFolder", scratchFolder());
  await (await world.here()).close();
  await worker.call("run", "refund", { id: "r" });
  await worker.kill();
  expect((await (await world.here()).get("r")).status).toBe("SUCCEEDED");
});

test("a step of the clock ends no lease", async () => {
  const { world, presence } = await paying();
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 3_600_000 });
  onTestFinished(() => void vi.useRealTimers());
  expect(await presence()).toBe("live");
  expect(await (await world.here()).get("r")).toMatchObject({ status: "RUNNING", pending: [] });
});

test("after a stall that held up all writers, nobody takes another's runs", async () => {
  const { db, presence } = await paying(900);
  db.exec("BEGIN IMMEDIATE");
  await sleep(1200);
  expect(await presence()).toBe("live");
  db.exec("ROLLBACK");
});

test.each([
  ["folder is deleted", (path) => rmSync(dirname(path), { recursive: true })],
  ["file is moved", (path) => renameSync(path, `${path}.old`)],
  ["write-ahead log is deleted", (path) => rmSync(`${path}-wal`)],
])("once the store's %s, no run is accepted", async (_, mishap) => {
  const world = ledgerWorld();
  const runtime = await world.here();
  await runtime.run("desk", "lookup");
  mishap(world.path);
  await expect(runtime.spawn("desk", "refund")).rejects.toMatchObject({
    code: "STORE_FAILED",
    message: expect.stringContaining("has been deleted, moved or replaced"),
  });
});
