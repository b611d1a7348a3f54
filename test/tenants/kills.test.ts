import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { sharedNatsServer } from "../support/nats-server.ts";
import { newSchema } from "../support/postgres-server.ts";
import { startProcess } from "../support/processes.ts";
import { scratchFolder, scratchStorePath } from "../support/world.ts";

test.each([
  ["SQLite", () => ({ path: scratchStorePath() })],
  ["NATS", sharedNatsServer()],
  ["Postgres", newSchema],
])("on %s, a limit stays exact and loses no place through kill -9", { timeout: 60_000 }, async (_, newPlace) => {
  const settings = { ledger: join(scratchFolder(), "ledger"), place: newPlace() };
  const hire = (name) =>
    startProcess(new URL("../support/limited-process.mjs", import.meta.url), { ...settings, name });
  const finish = (id) => writeFileSync(`${settings.ledger}.${id}`, "");
  const haveBegun = (name, ids) =>
    vi.waitFor(() => {
      const lines = readFileSync(settings.ledger, "utf8").split("\n");
      expect(lines.filter((line) => line.startsWith(name)).sort()).toEqual(ids.map((id) => `${name} ${id}`));
    }, 20_000);

  const first = hire("first");
  for (const id of "abcde") await first.call("spawn", id);
  await haveBegun("first", ["a", "b"]);
  await first.kill();

  // The holders take their places with them, and the others go on waiting.
  const second = hire("second");
  await second.call("dieAfter", "a");
  await haveBegun("second", ["a", "b"]);
  finish("a");
  expect(await second.exited).toBe("SIGKILL");

  // The place of "a" comes back although nobody gave it up.
  const third = hire("third");
  await haveBegun("third", ["b", "c"]);
  finish("b");
  await haveBegun("third", ["b", "c", "d"]);
  for (const id of "cde") finish(id);
  expect(await Promise.all([..."abcde"].map((id) => third.call("wait", id)))).toEqual(Array(5).fill("SUCCEEDED"));
});
