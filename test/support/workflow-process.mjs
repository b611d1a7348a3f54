import { appendFileSync } from "node:fs";
import { createRuntime, sqliteStore, workflow } from "troupe";
import { serveCalls } from "./serve-calls.mjs";
import { storeAt } from "./store-at.mjs";

const { ledger, place, dieIn } = JSON.parse(process.argv[2]);

function work(name) {
  appendFileSync(ledger, `${name}\n`);
  if (name === dieIn) process.kill(process.pid, "SIGKILL");
}

const leaf = workflow({
  name: "leaf",
  async run(_, context) {
    const since = await context.step("clock", Date.now, { effect: "read" });
    await context.sleep("nap", 400);
    const sleptMs = (await context.step("clock again", Date.now, { effect: "read" })) - since;
    const got = [];
    for (const name of ["reserve", "pay"]) {
      got.push((await context.receive("n")).data);
      await context.step(name, () => work(name), { reconcile: name === "reserve" ? () => ({ result: 0 }) : undefined });
    }
    return { sleptMs, got };
  },
});
const middle = workflow({ name: "middle", run: async (_, context) => (await context.run(leaf, {})).output });
const top = workflow({
  name: "top",
  async run(_, context) {
    try {
      const { output } = await context.run(middle, {});
      return { ...output, last: (await context.receive("n")).data };
    } catch {
      work("catch");
    }
  },
});
const runtime = await createRuntime({
  agents: [top, middle, leaf],
  store: place.path ? sqliteStore(place.path) : storeAt(place),
  logLevel: "silent",
  leaseMs: 500,
});

serveCalls({
  run: () => runtime.run(top, {}, { id: "it" }),
  get: () => runtime.get("it"),
  signal: (n) => runtime.signal("it", "n", n, { key: `k${n}` }),
  resume: (answers) => runtime.resume("it", answers),
});
