import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { memoryStore, tool } from "troupe";
import { expect, test } from "vitest";
import { eventually } from "../support/ledger-world.ts";
import { startProcess } from "../support/processes.ts";
import { approving, caller, chain } from "../support/tree.mjs";
import { noting, statuses } from "../support/tree-world.ts";
import { gate, scratchFolder, start } from "../support/world.ts";

const ANSWER = "a1(write1,check1,a2(write2,check2,a3(write3,check3,pay)))";

function treeWorld() {
  const folder = scratchFolder();
  const launch = (settings = {}) =>
    startProcess(new URL("../support/tree-process.mjs", import.meta.url), { folder, ...settings });
  return {
    launch,
    effects: () => readFileSync(join(folder, "ledger"), "utf8").match(/^(write|pay).*/gm),
    async killedIn(dieIn, ...call) {
      const doomed = launch({ dieIn });
      doomed.begin(...call);
      expect(await doomed.exited).toBe("SIGKILL");
    },
  };
}

const happened = (pending) => Object.fromEntries(pending.map(({ id, tool }) => [id, { result: tool }]));

test("a tree that is killed at each level in turn goes on from where it was", async () => {
  const world = treeWorld();
  for (const place of ["check1", "check2", "check3", "pay"]) await world.killedIn(place, "run", "r");
  const last = world.launch();
  const { pending } = await last.call("run", "r");

  expect(pending).toContainEqual(
    expect.objectContaining({ kind: "outcome_unknown", tool: "pay", path: ["a1", "a2", "a3"] }),
  );
  expect((await last.call("resume", "r", happened(pending))).output).toBe(ANSWER);
  expect(world.effects()).toHaveLength(4);
});

test("a pause three levels down is answered by another process", async () => {
  const world = treeWorld();
  const first = world.launch({ gated: true });
  const { pending } = await first.call("run", "r");
  await first.kill();

  expect((await world.launch({ gated: true }).call("resume", "r", approving(pending))).output).toBe(ANSWER);
  expect(world.effects()).toHaveLength(4);
});

test("an orchestrator that is killed and run again joins the runs that it had spawned", async () => {
  const world = treeWorld();
  const ids = ["one", "two", "three"];
  await world.killedIn("check2", "orchestrate", ids);
  const again = world.launch();
  for (const { id, pending } of await again.call("orchestrate", ids))
    expect((await again.call("resume", id, happened(pending))).output).toBe(ANSWER);
  expect(new Set(world.effects()).size).toBe(world.effects().length);
});

/** A view of `store` that dies at the append that `dies` picks: that one is stored or not, and no later one is. */
function dying(store, dies, stored) {
  const died = gate();
  let count = 0;
  let isDead = false;
  return {
    died: died.opened,
    async open(options) {
      const connection = await store.open(options);
      const append = connection.append.bind(connection);
      connection.append = async (...args) => {
        if (!isDead && !dies(++count, args[2])) return append(...args);
        const isLast = !isDead;
        isDead = true;
        if (isLast && stored) await append(...args);
        died.open("died");
        throw new Error("the disk is gone");
      };
      return connection;
    },
  };
}

/** Runs `story` until the store dies under it, then again on a healthy runtime. Gives nothing if it never died. */
async function retold(agents, story, dies, { stored = false, ...settings } = {}) {
  const store = memoryStore();
  const view = dying(store, dies, stored);
  const first = await start({ agents, store: view, ...settings });
  const ending = await Promise.race([view.died, story(first).catch(() => view.died)]);
  await first.close();
  return ending === "died" ? start({ agents, store, ...settings }) : undefined;
}

const smallTree = (ledger) => [
  caller("root", [
    noting(ledger, "top"),
    caller("mid", [caller("leaf", [noting(ledger, "pay", { needsApproval: true })]), noting(ledger, "log")]),
    caller("side", [noting(ledger, "mail")]),
  ]),
];

const answerAll = (ledger) => async (runtime) => {
  const ruling = ({ kind, tool }) =>
    kind === "approval" ? { approve: true } : ledger.includes(tool) ? { result: tool } : { retry: true };
  let run = await runtime.run("root", "Go.", { id: "r" });
  while (run.status === "PAUSED") run = await runtime.resume("r", { [run.pending[0].id]: ruling(run.pending[0]) });
  return run;
};

test("whichever append the store dies at, no write is repeated and nothing is left unfinished", async () => {
  const settings = fc.record({ stored: fc.boolean(), workers: fc.constantFrom(1, 2, 256) });
  const holds = async (chosen) => {
    for (let at = 1; ; at++) {
      const ledger = [];
      const runtime = await retold(smallTree(ledger), answerAll(ledger), (count) => count === at, chosen);
      if (!runtime) return void expect(at).toBeGreaterThan(15);
      expect((await answerAll(ledger)(runtime)).output, `append ${at}`).toBe("root(top,mid(leaf(pay),log),side(mail))");
      expect(ledger.toSorted()).toEqual(["log", "mail", "pay", "top"]);
      expect(Object.values(await statuses(runtime))).toEqual(Array(4).fill("SUCCEEDED"));
      await runtime.close();
    }
  };
  await fc.assert(fc.asyncProperty(settings, holds), { seed: 4, numRuns: 6 });
});

test("a cancel that is cut off at any append is finished by the next runtime, unasked", async () => {
  for (let at = 1; ; at++) {
    let since = 0;
    const dies = (_, batch) => (since > 0 || batch.some(({ type }) => type === "run.stopping")) && ++since === at;
    const story = async (runtime) => runtime.cancel((await runtime.run("root", "Go.")).id);
    const runtime = await retold(smallTree([]), story, dies, { stored: true });
    if (!runtime) return expect(at).toBeGreaterThan(4);
    const cancelled = { root: "CANCELLED", mid: "CANCELLED", leaf: "CANCELLED", side: "SUCCEEDED" };
    await eventually(async () => expect(await statuses(runtime)).toEqual(cancelled));
  }
});

test("a parent is no crash loop while its child gets on", async () => {
  const steps = Array.from({ length: 13 }, (_, n) =>
    tool({ name: `step${n}`, effect: "idempotent", sequential: true, execute: () => sleep(5) }),
  );
  const options = { agents: [chain(3, steps)], maxRecoveries: 2 };
  const store = memoryStore();
  for (const { name } of steps.filter((_, n) => n % 2 === 1)) {
    const view = dying(
      store,
      (_, batch) => batch.some(({ type, tool }) => type === "call.started" && tool === name),
      true,
    );
    const runtime = await start({ ...options, store: view });
    runtime.run("a1", "Go.", { id: "r" }).catch(() => {});
    await view.died;
    await runtime.close();
  }
  expect((await (await start({ ...options, store })).wait("r")).status).toBe("SUCCEEDED");
});
