import fc from "fast-check";
import { memoryStore } from "troupe";
import { expect, test } from "vitest";
import { ledgerWorld } from "../support/ledger-world.ts";

const id = "order-7";

/** A view of `store` on which the appends that `fails` picks throw: before they are stored, or after. */
function failing(store, fails, when = "before") {
  return {
    async open(options) {
      const connection = await store.open(options);
      const append = connection.append.bind(connection);
      connection.append = async (...args) => {
        if (!fails(args[2])) return append(...args);
        if (when === "after") await append(...args);
        throw new Error("no space left on device");
      };
      return connection;
    },
  };
}

const has = (entries, type) => entries.some((entry) => entry.type === type);

test("a failed write stops the run before its next effect, and it goes on once the store works", async () => {
  const world = ledgerWorld();
  let isFull = true;
  const runtime = await world.here({ store: failing(memoryStore(), (batch) => isFull && has(batch, "call.started")) });
  const handle = await runtime.spawn("desk", "refund", { id });

  await expect(handle.result()).rejects.toMatchObject({
    code: "STORE_FAILED",
    message: expect.stringMatching(/no space left.*stopped before its next effect/),
  });
  expect(world.ledger("refund")).toEqual([]);
  isFull = false;
  expect((await runtime.wait(id)).output).toBe("refund done");
  expect(world.ledger("refund")).toHaveLength(1);
});

test.each(["run.created", "call.answered"])("a run goes on when %s is stored but reported as failed", async (type) => {
  const world = ledgerWorld();
  const runtime = await world.here({ store: failing(memoryStore(), (batch) => has(batch, type), "after") });
  const approve = ({ pending }) => runtime.resume(id, { [pending[0].id]: { approve: true } });
  await expect(runtime.run("desk", "gated", { id }).then(approve)).rejects.toMatchObject({ code: "STORE_FAILED" });

  expect((await runtime.wait(id)).status).toBe(type === "run.created" ? "PAUSED" : "SUCCEEDED");
});

test("when the file can grow no more, runs stop with an error, and a process with room finishes them", async () => {
  const world = ledgerWorld();
  const cramped = await world.elsewhere({}, { maxFileBytes: 512 * 1024 });
  const huge = cramped.call("run", "refund", { metadata: { scan: "x".repeat(600_000) } });
  await expect(huge).rejects.toMatchObject({ code: "STORE_FAILED", message: expect.stringMatching(/not accepted/) });
  expect(world.ledger("refund")).toEqual([]);

  let failure: unknown;
  while (!failure) {
    await cramped.call("run", "charge, charge, charge, refund").catch((error) => {
      failure = error;
    });
  }
  expect(failure).toMatchObject({ code: "STORE_FAILED", message: expect.stringMatching(/disk/) });
  await cramped.kill();

  const runtime = await world.here();
  const runs = await Promise.all((await runtime.list()).runs.map((run) => runtime.wait(run.id)));
  expect(runs.filter((run) => run.status !== "SUCCEEDED" && run.pending[0]?.kind !== "outcome_unknown")).toEqual([]);
  expect(world.ledger("refund").map(({ runId }) => runId)).toEqual(runs.map((run) => run.id).reverse());
});

/** Takes a run to its end as a careful operator would, with a new runtime after the failure. */
async function finishDespiteFailure(input, failAt, when) {
  const world = ledgerWorld();
  const store = memoryStore();
  let appends = 0;
  const writes = () => ["refund", "gated"].flatMap(world.ledger).map(({ idempotencyKey }) => idempotencyKey);
  async function finish(runtime) {
    let run = await runtime.run("desk", input, { id });
    while (run.status === "PAUSED") {
      const [{ id: asked, kind, tool }] = run.pending;
      const ruling = world.ledger(tool).length > 0 ? { result: `${tool} done` } : { retry: true };
      run = await runtime.resume(id, { [asked]: kind === "approval" ? { approve: true } : ruling });
    }
    return run;
  }

  const first = await world.here({ store: failing(store, () => ++appends === failAt, when) });
  const run = await finish(first).catch(async (error) => {
    expect(error.code).toBe("STORE_FAILED");
    await first.close();
    return finish(await world.here({ store }));
  });

  const charges = new Set(world.ledger("charge").map(({ idempotencyKey }) => idempotencyKey));
  return { failed: appends >= failAt, outcome: { output: run.output, writes: writes().length, charges: charges.size } };
}

test("whichever append fails, stored or not, no write is lost or repeated", async () => {
  const tools = fc.shuffledSubarray(["refund", "gated", "charge", "lookup"], { minLength: 2 });
  const joints = fc.array(fc.constantFrom(" ", ", "), { minLength: 4, maxLength: 4 });
  const property = fc.asyncProperty(tools, joints, fc.constantFrom("before", "after"), async (names, joins, when) => {
    const input = names.reduce((text, name, index) => text + joins[index] + name);
    const count = (...wanted) => names.filter((name) => wanted.includes(name)).length;
    for (let failAt = 1, failed = true; failed; failAt++) {
      const result = await finishDespiteFailure(input, failAt, when);
      failed = result.failed;
      expect(result.outcome).toEqual({
        output: names.map((name) => `${name} done`).join("; "),
        writes: count("refund", "gated"),
        charges: count("charge"),
      });
    }
  });
  await fc.assert(property, { seed: 7, numRuns: 30 });
});
