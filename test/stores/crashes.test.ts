import { describe, expect, test } from "vitest";
import { eventually, ledgerWorld } from "../support/ledger-world.ts";
import { collect } from "../support/world.ts";

const id = "order-7";
const answering = ({ pending }, answer) => ({ [pending[0].id]: answer });

/** A process dies in the tool that `input` names, and a new runtime takes the run as far as it goes. */
async function afterCrash(input, fault) {
  const world = ledgerWorld();
  const doomed = await world.elsewhere({ faults: { [input]: fault } });
  doomed.begin("run", input, { id });
  expect(await doomed.exited).toBe("SIGKILL");
  const runtime = await world.here();
  return { ...world, runtime, run: await runtime.wait(id) };
}

describe("a killed process", () => {
  test("between two parallel tools: a runtime that was already up runs only the unfinished one", async () => {
    const world = ledgerWorld();
    const runtime = await world.here();
    const doomed = await world.elsewhere({ faults: { slow: "hold before" }, leaseMs: 600_000 });
    await doomed.call("spawn", "refund slow", { id });
    for await (const event of runtime.events(id)) if (event.type === "tool.finished") break;
    await doomed.kill();

    await eventually(() => expect(world.ledger("slow")).toHaveLength(1));
    expect(await runtime.wait(id)).toMatchObject({ status: "SUCCEEDED", output: "refund done; slow done" });
    expect(world.ledger("refund")).toHaveLength(1);
    expect(world.ledger("model")).toHaveLength(2);
  });

  test.each([
    [{ result: "Paid." }, "Paid.", 1],
    [{ error: "Declined." }, "Declined.", 1],
    [{ retry: true }, "refund done", 2],
  ])("just after a write: a person answers %o", async (answer, output, payments) => {
    const { runtime, run, ledger } = await afterCrash("refund", "die after");
    expect(run).toMatchObject({ status: "PAUSED", pending: [{ kind: "outcome_unknown", tool: "refund" }] });
    expect(ledger("refund")).toHaveLength(1);

    expect((await runtime.resume(id, answering(run, answer))).output).toContain(output);
    expect(ledger("refund")).toHaveLength(payments);
  });

  test.each([
    ["reconciled", "die after", { output: "found" }],
    ["reconciled", "die before", { output: "reconciled done" }],
    ["unsure", "die after", { pending: [{ kind: "outcome_unknown" }] }],
  ])("in a write with reconcile (%s, %s): it is paid once", async (name, fault, outcome) => {
    const { run, ledger } = await afterCrash(name, fault);
    expect(run).toMatchObject(outcome);
    expect(ledger(name)).toHaveLength(1);
  });

  test("in an idempotent call: it runs again with the same key, which no other call has", async () => {
    const { runtime, run, ledger } = await afterCrash("charge", "die after");
    await runtime.run("desk", "charge charge, charge");
    const keys = ledger("charge").map(({ idempotencyKey }) => idempotencyKey);

    expect(run.output).toBe("charge done");
    expect(keys[1]).toBe(keys[0]);
    expect(new Set(keys).size).toBe(4);
  });

  test("while paused: another process resumes, and finished work is kept", async () => {
    const world = ledgerWorld();
    const doomed = await world.elsewhere();
    const paused = await doomed.call("run", "refund gated");
    await doomed.kill();

    const run = await (await world.here()).resume(paused.id, answering(paused, { approve: true }));
    expect(run.output).toBe("refund done; gated done");
    expect(["refund", "gated", "model"].map((name) => world.ledger(name).length)).toEqual([1, 1, 2]);
  });

  test("with spawned runs in its queue: each is finished once", async () => {
    const world = ledgerWorld();
    const doomed = await world.elsewhere({ workers: 1, faults: { slow: "hold before" } });
    const ids = await Promise.all(Array.from({ length: 20 }, () => doomed.call("spawn", "slow, refund")));
    await doomed.kill();

    await Promise.all([world.here(), world.here()]);
    const paid = () => world.ledger("refund").map(({ runId }) => runId);
    await eventually(() => expect(paid().sort()).toEqual(ids.sort()));
  });

  test("by one of its runs, again and again: that run fails, and its neighbours do not", async () => {
    const world = ledgerWorld();
    const first = await world.elsewhere({ faults: { slow: "hold before", lookup: "hold before" } });
    const ids = [];
    for (const input of ["slow", "lookup", "slow"]) ids.push(await first.call("spawn", input));
    await first.kill();

    // The neighbours are still at work whenever the killer strikes, unless they are run apart from it.
    const settings = { maxRecoveries: 2, faults: { lookup: "die before", slow: "hold before" } };
    const second = world.unopened(settings);
    second.begin("open");
    await second.exited;
    const third = await world.elsewhere(settings);
    third.begin("release");
    await third.exited;

    const last = await world.elsewhere(settings);
    await last.call("release");
    expect(await Promise.all(ids.map((each) => last.call("wait", each)))).toMatchObject([
      { status: "SUCCEEDED" },
      { status: "FAILED", error: { code: "CRASH_LOOP" } },
      { status: "SUCCEEDED" },
    ]);
  });
});

describe("two processes", () => {
  test.each([true, false])(
    "race an approval with { approve: %s }: one counts, and both streams close",
    async (approve) => {
      const world = ledgerWorld();
      const both = await Promise.all([world.elsewhere(), world.elsewhere()]);
      for (let round = 0; round < 10; round++) {
        const paused = await both[round % 2].call("run", "gated");
        const outcomes = await Promise.all(
          both.map(async (other, index) => {
            const answers = answering(paused, { approve: index === 0 || approve });
            const [outcome, last] = await Promise.all([
              other.call("resume", paused.id, answers).catch((error) => error),
              other.call("lastEvent", paused.id),
            ]);
            expect(last.type).toBe("run.settled");
            return outcome.status ?? outcome.code;
          }),
        );
        const payments = world.ledger("gated").filter(({ runId }) => runId === paused.id);
        expect(payments).toHaveLength(outcomes[0] === "SUCCEEDED" ? 1 : 0);
        expect(outcomes.sort()).toEqual([approve ? "SUCCEEDED" : "ALREADY_ANSWERED", "SUCCEEDED"]);
      }
    },
  );

  test("a frozen owner is fenced, and its caller still gets the result", async () => {
    const world = ledgerWorld();
    const frozen = await world.elsewhere({ leaseMs: 300, faults: { charge: "hold after" } });
    const result = frozen.call("run", "charge, refund", { id });
    await world.held();
    frozen.freeze();

    const run = await (await world.here()).wait(id);
    frozen.begin("release");
    frozen.thaw();
    expect(run.status).toBe("SUCCEEDED");
    expect(await result).toEqual(run);
    expect(world.ledger("refund")).toHaveLength(1);
  });

  test("a read that blocks its worker for longer than the lease is not taken for a crash loop", async () => {
    const world = ledgerWorld();
    await Promise.all([1, 2].map(() => world.elsewhere({ leaseMs: 400, faults: { lookup: "block after" } })));
    const run = await (await world.here({ workers: 0 })).run("desk", "lookup");
    expect(run.output).toBe("lookup done");
  });

  test("reconcile's retry is not followed while a frozen owner may yet write", async () => {
    const world = ledgerWorld();
    const frozen = await world.elsewhere({ leaseMs: 300, faults: { reconciled: "hold before" } });
    const result = frozen.call("run", "reconciled", { id });
    await world.held();
    frozen.freeze();

    const run = await (await world.here()).wait(id);
    expect(run.pending).toMatchObject([{ kind: "outcome_unknown" }]);
    frozen.thaw();
    await frozen.call("release");
    expect(await result).toEqual(run);
    await eventually(() => expect(world.ledger("reconciled")).toHaveLength(1));
  });

  test("a process with no agents cancels a run in the middle of another's write", async () => {
    const world = ledgerWorld();
    const owner = await world.elsewhere({ faults: { refund: "hold after" } });
    const result = owner.call("run", "refund, charge", { id });
    await world.held();

    const run = await (await world.here({ agents: [] })).cancel(id);
    expect(run).toMatchObject({ status: "CANCELLED", unknownEffects: [{ tool: "refund" }] });
    expect(await result).toEqual(run);
    await owner.call("release");
    expect(await owner.call("wait", id)).toEqual(run);
    expect(world.ledger("charge")).toEqual([]);
  });

  test("an answer reaches a run that another process is still running", async () => {
    const world = ledgerWorld();
    const owner = await world.elsewhere({ faults: { slow: "hold before" } });
    await owner.call("spawn", "gated slow", { id });
    const runtime = await world.here();
    await eventually(async () => expect((await runtime.get(id)).pending).toHaveLength(1));

    const result = runtime.resume(id, answering(await runtime.get(id), { approve: true }));
    await eventually(() => expect(world.ledger("gated")).toHaveLength(1));
    await owner.call("release");
    expect((await result).output).toBe("gated done; slow done");
  });
});

describe("closing", () => {
  test("lets runs finish within drainMs", async () => {
    const runtime = await ledgerWorld().here({ drainMs: 20_000, faults: { slow: "hold before" } });
    const result = runtime.run("desk", "slow, refund");
    const closed = runtime.close();
    await expect(runtime.run("desk", "refund")).rejects.toMatchObject({ code: "RUNTIME_CLOSED" });
    runtime.release();
    await closed;
    expect((await result).status).toBe("SUCCEEDED");
  });

  test("hands over what is left, running or queued, without waiting for the lease", async () => {
    const world = ledgerWorld();
    const old = await world.here({ workers: 1, drainMs: 20, leaseMs: 600_000, faults: { slow: "hold before" } });
    const heir = await world.here();
    const handles = [await old.spawn("desk", "refund, slow"), await old.spawn("desk", "refund, slow")];
    await world.held();
    await old.close();

    for (const handle of handles) {
      expect((await collect(heir.events(handle.id))).at(-1).run.status).toBe("SUCCEEDED");
      await expect(handle.result()).rejects.toMatchObject({ code: "RUNTIME_CLOSED" });
    }
    expect(world.ledger("refund")).toHaveLength(2);
  });

  test("a script that forgets it finishes its spawned runs, and exits", async () => {
    const world = ledgerWorld();
    const script = await world.elsewhere();
    await script.call("run", "gated");
    script.begin("spawn", "lookup, charge, refund");
    script.begin("letGo");

    expect(await script.exited).toBe(0);
    expect((await (await world.here({ agents: [] })).list()).runs).toMatchObject([
      { status: "SUCCEEDED" },
      { status: "PAUSED" },
    ]);
  });
});
