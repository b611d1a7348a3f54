import type { Pending, Run } from "troupe";
import { vi } from "vitest";
import { Cluster } from "./cluster.ts";
import { Dice, sleep } from "./dice.ts";
import { checkJournals, checkRun } from "./promises.ts";
import { castOf, randomScript } from "./troupe.ts";

/** In simulated time. */
const PATIENCE_MS = 120_000;

/** Plays one seed on a fake clock, and gives the broken promises. */
export async function simulate(seed: number) {
  const dice = new Dice(seed);
  const faults = new Set<string>();
  const fault = (text: string) => void faults.add(text);
  const { agents, ledger } = castOf(dice, fault);
  const cluster = new Cluster(dice, agents);
  const approved = new Set<string>();

  /** Two people answer at once, and may disagree. Whoever is not told otherwise was heard. */
  async function answer(run: Run, pending: Pending) {
    const { label = `${JSON.parse(pending.args.input ?? "{}").label}/${pending.tool}` } = pending.args;
    const give = async (given) => {
      await dice.pause();
      return cluster
        .ask((runtime) => runtime.resume(run.id, { [pending.id]: given }))
        .then(
          () => given,
          (error) =>
            ["ALREADY_ANSWERED", "RUN_ENDED", "UNKNOWN_PENDING"].includes(error.code)
              ? undefined
              : Promise.reject(error),
        );
    };
    if (pending.kind === "outcome_unknown") {
      // A person waits for a frozen process before saying that nothing happened.
      await sleep(2000);
      return give(ledger.has(label) ? { result: label } : { retry: true });
    }
    const heard = (await Promise.all(dice.times(1, 2, () => give({ approve: dice.chance(0.7) })))).filter(Boolean);
    if (new Set(heard.map(({ approve }) => approve)).size > 1) fault("4: two different answers both counted");
    if (heard[0]?.approve) approved.add(label);
  }

  async function customer(index: number) {
    const [id, userId] = [`r${index}`, dice.pick(["ann", "bob"])];
    const script = randomScript(dice, userId, 0);
    const session = dice.chance(0.5)
      ? { sessionId: "s", whenBusy: dice.pick(["queue", "queue", "reject", "interrupt"] as const) }
      : {};
    await dice.pause();
    // The request may arrive twice.
    await Promise.all(
      dice.times(1, 2, () =>
        cluster.ask((runtime) => runtime.spawn("desk", JSON.stringify(script), { id, userId, ...session })),
      ),
    );
    const cancelled =
      dice.chance(0.15) && sleep(dice.between(0, 300)).then(() => cluster.ask((runtime) => runtime.cancel(id)));
    let run = await cluster.ask((runtime) => runtime.wait(id));
    while (run.status === "PAUSED") {
      await answer(run, dice.pick(run.pending));
      run = await cluster.ask((runtime) => runtime.wait(id));
    }
    await cancelled;
    return () => checkRun(run, script, ledger, approved, fault);
  }

  async function play() {
    await Promise.all(dice.times(1, 3, (place) => cluster.start(place)));
    const checks = await Promise.all(dice.times(1, 4, customer));
    cluster.faultsLeft = 0;
    await sleep(1200);
    for (const check of checks) check();
    checkJournals(cluster, fault);
    for (const { runtime } of cluster.mortals)
      if (runtime.load().running > 0) fault("10: a worker is held with no run at work");
  }

  vi.useFakeTimers({
    now: 1e12,
    toFake: ["Date", "performance", "setTimeout", "clearTimeout", "setInterval", "clearInterval"],
  });
  let isOver = false;
  play()
    .catch((error) => fault(`a caller got ${error.stack}`))
    .finally(() => Promise.all(cluster.mortals.map(({ runtime }) => runtime.close({ drainMs: 0 }))))
    .then(() => (isOver = true));
  while (!isOver && Date.now() < 1e12 + PATIENCE_MS) {
    await new Promise(setImmediate);
    await new Promise(setImmediate);
    vi.advanceTimersToNextTimer();
  }
  if (!isOver) fault("1: a run is stuck");
  vi.useRealTimers();
  return { faults: [...faults], appends: cluster.appends };
}
