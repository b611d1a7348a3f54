// Workflows that sleep, race, receive and spawn, up to two levels down, beside whatever else a seed plays.
import { type WorkflowContext, workflow } from "troupe";
import type { Cluster } from "./cluster.ts";
import { type Dice, sleep } from "./dice.ts";

interface Order {
  readonly label: string;
  /** How many signals it receives, and then each of the runs below it, which go first. */
  readonly counts: readonly number[];
  readonly waitMs: number;
  readonly racesTimer: boolean;
  readonly reconciles: boolean;
}

/** After this many rounds a `receive` has no time limit. */
const TIMED_ROUNDS = 3;

export class Orders {
  readonly agents = [
    workflow({ name: "order", run: (order: Order, context) => this.#run(order, context) }),
    workflow({ name: "receipt", run: () => "Sent." }),
  ];
  readonly #dice: Dice;
  readonly #fault: (text: string) => void;
  /** By the place in a run: the steps that have been made there. Each is named after the turn that the code took. */
  readonly #made = new Map<string, string[]>();

  constructor(dice: Dice, fault: (text: string) => void) {
    this.#dice = dice;
    this.#fault = fault;
  }

  play(cluster: Cluster) {
    return Promise.all(this.#dice.times(1, 2, (index) => this.#place(cluster, `order${index}`)));
  }

  check({ appends }: Cluster) {
    for (const [place, steps] of this.#made) {
      if (new Set(steps).size > 1) this.#fault(`2: the race at ${place} had two winners`);
      else if (steps.length > 1) this.#fault(`3: the step at ${place} was repeated`);
    }
    const limits = new Map<string, number>();
    for (const { id, entries } of appends) {
      for (const entry of entries) {
        for (const question of entry.questions ?? [entry.question ?? []].flat())
          limits.set(`${id} ${question.id}`, question.wakeAt);
        if (entry.signal !== undefined && entry.at > limits.get(`${id} ${entry.id}`))
          this.#fault("4: a signal won a race after its time-out");
      }
      const spawned = appends.filter(({ entries: [first] }) => first.spawnedBy === id);
      if (entries[0].agent === "order" && spawned.length !== 1)
        this.#fault(`3: an order spawned ${spawned.length} runs`);
    }
  }

  async #place(cluster: Cluster, id: string) {
    const dice = this.#dice;
    const order: Order = {
      label: id,
      counts: dice.times(1, 3, () => dice.between(0, 3)),
      waitMs: dice.pick([0, 20, 200, 1000]),
      racesTimer: dice.chance(0.6),
      reconciles: dice.chance(0.7),
    };
    await cluster.ask((runtime) => runtime.spawn("order", order, { id }));
    const sent = [...Array(order.counts.reduce((sum, count) => sum + count)).keys()];
    const [{ output, error }] = await Promise.all([this.#seeThrough(cluster, id), this.#send(cluster, id, sent)]);
    if (error) this.#fault(`6: the workflow failed: ${error.message}`);
    else if (String(output) !== String(sent)) this.#fault(`4: signals ${sent} were received as ${output}`);
  }

  /** A webhook may be delivered twice. Most runs have used up the first faults by the time that it comes. */
  async #send(cluster: Cluster, id: string, numbers: readonly number[]) {
    const dice = this.#dice;
    for (const n of numbers) {
      await sleep(dice.between(0, dice.pick([0, 50, 1500])));
      if (dice.chance(0.3)) cluster.faultsLeft++;
      const send = () => cluster.ask((runtime) => runtime.signal(id, "n", n, { key: `k${n}` }));
      await Promise.all(dice.times(1, 2, send)).catch((error) =>
        error.code === "RUN_ENDED" ? undefined : Promise.reject(error),
      );
    }
  }

  async #seeThrough(cluster: Cluster, id: string) {
    for (;;) {
      const run = await cluster.ask((runtime) => runtime.get(id));
      if (run.error || run.status === "SUCCEEDED") return run;
      const pending = run.pending.find(({ kind }) => kind === "outcome_unknown");
      // A person waits for a frozen process before saying that nothing happened.
      await sleep(pending ? 2000 : 500);
      if (!pending) continue;
      await cluster.ask((runtime) => runtime.resume(id, { [pending.id]: this.#ruling(pending.tool) })).catch(() => {});
    }
  }

  #ruling(step: string) {
    return this.#made.get(step.split("=")[0])?.includes(step) ? { result: null } : { retry: true as const };
  }

  async #run(order: Order, context: WorkflowContext) {
    const { label, counts, waitMs } = order;
    const read = <Result>(name: string, work: () => Result) => context.step(name, work, { effect: "read" });
    const write = (where: string, turn: unknown) => {
      const [place, step] = [`${label} ${where}`, `${label} ${where}=${turn}`];
      const work = () => this.#made.set(place, [...(this.#made.get(place) ?? []), step]) && this.#dice.pause();
      return context.step(step, work, order.reconciles ? { reconcile: () => this.#ruling(step) } : {});
    };

    const rivals = ["a", "b"].map((name) => read(name, () => sleep(this.#dice.between(0, 9)).then(() => name)));
    await write("rivals", await Promise.race(rivals));
    await context.spawn("receipt", {});
    const before = await read("clock", Date.now);
    await context.sleep("nap", waitMs);
    if (Date.now() < before + waitMs) this.#fault("5: a timer ended early");

    const below = { ...order, label: `${label}+`, counts: counts.slice(1) };
    const got = counts.length > 1 ? [...((await context.run("order", below)).output as number[])] : [];
    const total = got.length + counts[0];
    for (let round = 0; got.length < total; round++) {
      const next = await this.#receive(order, context, round);
      await write(`round ${round}`, next?.data);
      if (next) got.push(next.data as number);
    }
    return got;
  }

  #receive({ waitMs, racesTimer }: Order, context: WorkflowContext, round: number) {
    if (round >= TIMED_ROUNDS) return context.receive("n");
    if (!racesTimer) return context.receive("n", { timeoutMs: waitMs });
    return Promise.race([context.receive("n"), context.sleep(`round ${round}`, waitMs)]);
  }
}
