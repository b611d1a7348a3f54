import { execFile } from "node:child_process";
import { cpSync, rmSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import Sqlite from "better-sqlite3";
import { agent, sqliteStore } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, onTestFinished, test } from "vitest";
import { clerk, held } from "../support/graphs.ts";
import { startProcess } from "../support/processes.ts";
import { slowDown } from "../support/slow-disk.ts";
import { gate, scratchFolder, scratchStorePath, start } from "../support/world.ts";

const BUSY_PROCESS = new URL("../support/busy-process.mjs", import.meta.url);
const desk = agent({ name: "desk", model: scriptedModel(() => "Done.") });
/** Were a commit made on the event loop, only the tick before it and the one after could be counted. */
const MANY = 10;

test("a stream goes on while another run's commit waits for the disk", async () => {
  const [file, began] = [scratchStorePath(), gate()];
  let deltas = 0;
  const generate = async (_, { onText, signal }) => {
    for (; !signal.aborted; await sleep(1)) onText("word ");
    throw signal.reason;
  };
  const talker = agent({ name: "talker", model: { id: "talks", generate } });
  const runtime = await start({ agents: [desk, talker], store: sqliteStore(file) });
  await runtime.run(desk, "x".repeat(300_000));
  runtime.on(({ type }) => type === "text.delta" && ++deltas === 1 && began.open());
  await runtime.spawn(talker, "Hi");
  await began.opened;

  slowDown(file, 300);
  deltas = 0;
  await runtime.spawn(desk, "Hi");
  expect(deltas).toBeGreaterThan(MANY);
});

test("once the disk has proved slow, not even a lone run's commits hold up the program", async () => {
  const file = scratchStorePath();
  const runtime = await start({ agents: [desk], store: sqliteStore(file) });
  slowDown(file, 200);
  for (const input of ["Shows how slow it is", "Waits for the thread to start"]) await runtime.run(desk, input);
  let ticks = 0;
  const timer = setInterval(() => ticks++, 1);
  onTestFinished(() => clearInterval(timer));

  expect((await runtime.run(desk, "Hi")).output).toBe("Done.");
  expect(ticks).toBeGreaterThan(MANY);
});

test("a runtime that never stops writing still hears of a cancel from elsewhere", async () => {
  const [file, lookup] = [scratchStorePath(), held()];
  const runtime = await start({
    agents: [desk, clerk({ lookup: lookup.execute }, { effect: "read" })],
    store: sqliteStore(file),
  });
  const other = await start({ store: sqliteStore(file) });
  const { id } = await runtime.spawn("clerk", "Hi");
  const signal = await lookup.began;
  const writing = (async () => {
    while (!signal.aborted) await runtime.run(desk, "Hi");
  })();

  await other.cancel(id);
  await writing;
  expect((await runtime.get(id)).status).toBe("CANCELLED");
});

test("runs stay in the file that was opened when a link to its folder is moved", async () => {
  const [first, second] = [scratchFolder(), scratchFolder()];
  const link = join(scratchFolder(), "current");
  await start({ store: sqliteStore(join(second, "runs.db")) });
  symlinkSync(first, link);
  const runtime = await start({ agents: [desk], store: sqliteStore(join(link, "runs.db")) });
  rmSync(link);
  symlinkSync(second, link);

  const { id } = await runtime.run(desk, "x".repeat(300_000));
  expect((await runtime.get(id)).output).toBe("Done.");
});

test("a script that never closes its runtime ends by itself", async () => {
  expect(await startProcess(BUSY_PROCESS, { file: scratchStorePath() }).exited).toBe(0);
});

test("process.exit() keeps its code while a commit is waiting for another process's lock", async () => {
  const file = scratchStorePath();
  const processes = [1, 2, 3].map(() => startProcess(BUSY_PROCESS, { file, ending: "exit" }));
  await Promise.all(processes.map(({ ready }) => ready));
  const db = new Sqlite(file).exec("BEGIN IMMEDIATE");
  onTestFinished(() => void db.close());

  for (const { begin } of processes) begin("go");
  expect(await Promise.all(processes.map(({ exited }) => exited))).toEqual([0, 0, 0]);
});

test("where a bundler has left the thread's file behind, runs are still stored, and the log says so", async () => {
  const folder = scratchFolder();
  for (const part of ["dist", "package.json"]) cpSync(part, join(folder, part), { recursive: true });
  cpSync(BUSY_PROCESS, join(folder, "main.mjs"));
  symlinkSync(resolve("node_modules"), join(folder, "node_modules"));
  rmSync(join(folder, "dist/src/stores/sqlite/thread-main.js"));
  const file = join(folder, "runs.db");

  const { stderr } = await promisify(execFile)(process.execPath, ["main.mjs", JSON.stringify({ file })], {
    cwd: folder,
  });
  expect(stderr).toMatch(/no thread for SQLite's commits/);
  expect((await (await start({ store: sqliteStore(file) })).list()).runs).toMatchObject([{ output: "Done." }]);
});
