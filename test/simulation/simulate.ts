import { createRuntime, type Pending, type Run } from "troupe";
import { vi } from "vitest";
import { Cluster } from "./cluster.ts";
import { checkVersions } from "./deploys.ts";
import { Dice, sleep } from "./dice.ts";
import { Orders } from "./orders.ts";
import { checkJournals, checkLimits, checkRun } from "./promises.ts";
import { Timetable } from "./timetable.ts";
import { castOf, randomScript, type Script } from "./troupe.ts";

/** In simulated time. */
const PATIENCE_MS = 120_000;

function hasOpenReceipt({ appends }: Cluster) {
  const idsWith = (isIt) => appends.filter(({ entries }) => entries.some(isIt)).map(({ id }) => id);
  const ended = idsWith(({ type }) => type === "run.succeeded");
  return idsWith(({ type, agent }) => type === "run.created" && agent === "receipt").some((id) => !ended.includes(id));
}

/** Plays one seed on a fake clock, and gives the broken promises. */
export async function simulate(seed: number) {
  const dice = new Dice(seed);
  const faults = new Set<string>();
  const fault = (text: string) => void faults.add(text);
  const { agentsAt, worked, impostor, ledger } = castOf(dice, fault);
  const timetable = dice.chance(0.25) ? new Timetable(dice) : undefined;
  const orders = seed % 3 === 0 ? new Orders(dice, fault) : undefined;
  const others = [timetable?.agent ?? [], orders?.agents ?? []].flat();
  const running = dice.between(1, 2);
  const limits = dice.chance(0.4)
    ? ({ userId }) => [
        { key: "all", running },
        { key: `user:${userId}`, running: 1 },
      ]
    : undefined;
  const cluster = new Cluster(dice, (place) => [...agentsAt(place), ...others], { ...timetable?.options, limits });
  const approved = new Set<string>();
  const rejected = new Set<string>();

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
    (heard[0]?.approve ? approved : rejected).add(label);
  }

  /** Code that cannot continue the run is given its answer first, and must refuse it. */
  async function misdeploy({ id, pending: [pending] }: Run) {
    const runtime = await createRuntime({ agents: [impostor], store: cluster.storeForVisits(), logLevel: "silent" });
    const given = pending.kind === "approval" ? { approve: false } : { retry: true };
    const { output } = await runtime.resume(id, { [pending.id]: given }).catch(() => ({}));
    if (output?.payAll) fault("11: other code took over a run");
    await runtime.close({ drainMs: 0 });
  }

  async function seeThrough(id: string, mayCancel: boolean) {
    const cancel = () => cluster.ask((runtime) => runtime.cancel(id));
    const cancelled = mayCancel && dice.chance(0.2) && sleep(dice.between(0, 300)).then(cancel);
    let run = await cluster.ask((runtime) => runtime.wait(id));
    while (run.status === "PAUSED") {
      if (run.pending.length > 0 && dice.chance(0.1)) await misdeploy(run);
      // A ruling elsewhere may have woken it, and left it nothing to ask.
      if (run.pending.length > 0)
        await (mayCancel && dice.chance(0.1) ? cancel() : answer(run, dice.pick(run.pending)));
      run = await cluster.ask((runtime) => runtime.wait(id));
    }
    await cancelled;
    return run;
  }

  /** Two people each go on with a cancelled run. Its forks share only the calls that it had asked about or started. */
  async function forkTwice({ id }: Run, script: Script) {
    const last = script.turns.length;
    const made = cluster.appends.filter((append) => append.id === id).flatMap(({ entries }) => entries);
    const calls = new Set(
      made.flatMap(({ type, call }) => (/^call\.(started|waiting|finished)/.test(type) ? call : [])),
    );
    const isShared =
      last === 1 &&
      script.turns[0].every(({ script }, index) => !script && calls.has(`1.${index + 1}`)) &&
      !made.some(({ call, result }) => result?.isError || call?.startsWith("2."));
    const ids = isShared ? [`${id}a`, `${id}b`] : [`${id}a`];
    return Promise.all(
      ids.map(async (fork) => {
        await cluster.ask((runtime) => runtime.fork(id, { id: fork }));
        return seeThrough(fork, false);
      }),
    );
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
    const run = await seeThrough(id, true);
    const forks = run.status === "CANCELLED" && dice.chance(0.7) ? await forkTwice(run, script) : [];
    return () => [run, ...forks].map((one) => checkRun(one, script, ledger, approved, rejected, fault));
  }

  async function play() {
    await Promise.all(dice.times(1, 3, (place) => cluster.start(place)));
    const customers = Promise.all(dice.times(1, orders ? 1 : 4, customer));
    const [checks] = await Promise.all([customers, timetable?.play(cluster), orders?.play(cluster)]);
    cluster.faultsLeft = 0;
    await sleep(1200);
    // Nobody waits for a spawned run, and a takeover or two may still be ahead of it.
    for (let seconds = 0; seconds < 10 && hasOpenReceipt(cluster); seconds++) await sleep(1000);
    await timetable?.check(cluster, fault);
    orders?.check(cluster);
    for (const check of checks) check();
    checkJournals(cluster, fault);
    checkLimits(cluster, fault);
    checkVersions(cluster, worked, fault);
    for (const { runtime } of cluster.members)
      if (runtime.load().running > 0) fault("10: a worker is held with no run at work");
  }

  vi.useFakeTimers({
    now: 1e12,
    toFake: ["Date", "performance", "setTimeout", "clearTimeout", "setInterval", "clearInterval"],
  });
  let isOver = false;
  play()
    .catch((error) => fault(`a caller got ${error.stack}`))
    .finally(() => Promise.all(cluster.members.map(({ runtime }) => runtime.close({ drainMs: 0 }))))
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
