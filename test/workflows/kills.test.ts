import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sharedNatsServer } from "../support/nats-server.ts";
import { newSchema } from "../support/postgres-server.ts";
import { startProcess } from "../support/processes.ts";
import { pausedOn } from "../support/workflows.ts";
import { scratchFolder, scratchStorePath } from "../support/world.ts";

test.each([
  ["SQLite", () => ({ path: scratchStorePath() })],
  ["NATS", sharedNatsServer()],
  ["Postgres", newSchema],
])("on %s, a grandchild's timer, signals and steps each survive kill -9", { timeout: 60_000 }, async (_, newPlace) => {
  const settings = { ledger: join(scratchFolder(), "ledger"), place: newPlace() };
  const hire = (dieIn) =>
    startProcess(new URL("../support/workflow-process.mjs", import.meta.url), { ...settings, dieIn });

  const asleep = hire();
  await asleep.call("run");
  await asleep.kill();

  const signalled = hire("reserve");
  await pausedOn({ get: () => signalled.call("get") }, "it", ["signal n"]);
  signalled.begin("signal", 1);
  expect(await signalled.exited).toBe("SIGKILL");

  const paying = hire("pay");
  for (const n of [1, 2]) await paying.call("signal", n).catch(({ code }) => expect([n, code]).toEqual([2, "EXITED"]));
  expect(await paying.exited).toBe("SIGKILL");

  const told = hire();
  await told.call("signal", 3);
  await told.kill();

  const last = hire();
  const { pending } = await pausedOn({ get: () => last.call("get") }, "it", ["outcome_unknown pay"]);
  const { output } = await last.call("resume", { [pending[0].id]: { result: null } });
  expect(output).toMatchObject({ got: [1, 2], last: 3 });
  expect(output.sleptMs).toBeGreaterThanOrEqual(400);
  expect(readFileSync(settings.ledger, "utf8")).toBe("reserve\npay\n");
});
