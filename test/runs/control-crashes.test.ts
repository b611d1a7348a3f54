import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { sqliteStore } from "troupe";
import { expect, test } from "vitest";
import { agentFile, project } from "../support/cli.ts";
import { start } from "../support/world.ts";

/** A run that is killed in the middle of its payment, after `meanwhile`, and a runtime that has no agents. */
async function killedWhilePaying(file, meanwhile = async (_) => {}) {
  const user = project({ "a.js": file });
  const paying = user.begin("run", "a.js", "Pay", "--id", "r", "--store", "runs.db");
  await paying.shows("paying");
  await meanwhile(await start({ store: sqliteStore(join(user.cwd, "runs.db")) }));
  paying.child.kill("SIGKILL");
  await paying.ended;
  await user.shell("touch go");
  const resume = async () =>
    JSON.parse((await user.troupe("resume", "a.js", "r", "--store", "runs.db", "--json")).stdout);
  return { ...user, resume };
}

test("a steering message from another process is read after a kill", async () => {
  const file = agentFile('[paying(1, "slow"), echo]', 'effect: "idempotent"');
  const { resume } = await killedWhilePaying(file, (runtime) => runtime.steer("r", "Be brief"));
  expect(await resume()).toMatchObject({ status: "SUCCEEDED", output: '"Be brief"' });
});

test("a run whose time ran out while its process was dead fails, and lists the write it was in", async () => {
  const file = agentFile('[paying(1, "slow"), echo]').replace('name: "desk",', 'name: "desk", timeoutMs: 1500,');
  const { resume, ledger } = await killedWhilePaying(file);
  await sleep(1500);
  expect(await resume()).toMatchObject({ error: { code: "RUN_TIMEOUT" }, unknownEffects: [{ tool: "pay" }] });
  expect(ledger()).toHaveLength(1);
});
