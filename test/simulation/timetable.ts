// A schedule, a run that waits to start, and the notices of all runs, beside whatever else a seed plays.
import { agent, type Notice, type RuntimeOptions } from "troupe";
import { scriptedModel } from "troupe/testing";
import type { Cluster } from "./cluster.ts";
import { type Dice, sleep } from "./dice.ts";

/** A seed begins at 01:46:40, so the first of these is from before the schedule existed. */
const CRON = "39,41,46 46 1 9 9 *";
const TICKS = [41, 46].map((second) => `tick@2001-09-09T01:46:${second}.000Z`);

export class Timetable {
  readonly agent = agent({ name: "ticker", model: scriptedModel(["Tock"]) });
  readonly options: Pick<RuntimeOptions, "schedules" | "notify">;
  readonly #dice: Dice;
  readonly #tried = new Set<string>();
  readonly #heard = new Set<string>();

  constructor(dice: Dice) {
    this.#dice = dice;
    const schedule = { name: "tick", cron: CRON, agent: this.agent, input: () => String(dice.between(0, 9)) };
    this.options = { schedules: [schedule], notify: this.#notify };
  }

  /** Brings new faults for the last tick, since other runs have mostly used up the first. */
  async play(cluster: Cluster) {
    const startAt = new Date(1e12 + this.#dice.between(1, 6000));
    const spawn = () => cluster.ask((runtime) => runtime.spawn(this.agent, "Later", { id: "later", startAt }));
    await Promise.all(this.#dice.times(1, 2, spawn));
    await sleep(Math.max(0, 1e12 + 5900 - Date.now()));
    cluster.faultsLeft = 4;
    await sleep(1000);
  }

  async check({ appends }: Cluster, fault: (text: string) => void) {
    await sleep(5000);
    const entriesOf = (run) => appends.filter(({ id }) => id === run).flatMap(({ entries }) => entries);
    const roots = appends.filter(({ entries: [first] }) => first.type === "run.created" && !first.parent);
    const ticks = roots.filter(({ entries }) => entries[0].source === "schedule").map(({ id }) => id);
    if (ticks.sort().join() !== TICKS.join()) fault(`1: the ticks that fired are ${ticks.join()}`);
    for (const { id, entries } of roots) {
      const started = entriesOf(id).find(({ type }) => type === "run.started");
      if (started?.at < entries[0].startAt) fault("5: a run started before its time");
      if (!this.#heard.has(`${id}:ended`)) fault(`1: nobody was told that ${id} ended`);
    }
  }

  readonly #notify = async ({ key }: Notice) => {
    await this.#dice.pause();
    const isFirst = !this.#tried.has(key);
    this.#tried.add(key);
    if (isFirst && this.#dice.chance(0.3)) throw new Error("The chat tool is down");
    this.#heard.add(key);
  };
}
