// Several runtimes on one store, which die, freeze and fail to write.
import { memoryStore, type Runnable, type RuntimeOptions, type Store, type StoreConnection } from "troupe";
import { CrashableRuntime } from "../../dist/src/interfaces/testing/crashable-runtime.js";
import { type Dice, sleep } from "./dice.ts";

const LEASE_MS = 300;

export interface Append {
  readonly id: string;
  readonly writer: string;
  // biome-ignore lint/suspicious/noExplicitAny: the checks read entries as they are stored.
  readonly entries: readonly any[];
}

export class Cluster {
  /** Every append that was stored, in order. */
  readonly appends: Append[] = [];
  /** Each effect that was made, with how many appends there had been by then. */
  readonly effects: { runId: string; call: string; effect: string; owner: string; at: number; isOver: boolean }[] = [];
  readonly members: CrashableRuntime[] = [];
  readonly store = memoryStore();
  faultsLeft: number;
  readonly #dice: Dice;
  readonly #agentsAt: (place: number) => Runnable[];
  readonly #options: RuntimeOptions;
  readonly #leases = new Map<string, { until: number; thawed?: Promise<void> }>();

  constructor(dice: Dice, agentsAt: (place: number) => Runnable[], options: RuntimeOptions = {}) {
    this.#options = options;
    this.#dice = dice;
    this.#agentsAt = agentsAt;
    this.faultsLeft = dice.between(0, 4);
  }

  async start(place: number) {
    const dice = this.#dice;
    let owner = "";
    const store: Store = {
      open: async (options) => {
        owner = options.owner;
        return this.#unreliable(await this.store.open(options), owner);
      },
    };
    const options = {
      ...this.#options,
      agents: this.#agentsAt(place),
      store,
      workers: dice.pick([1, 2, 50]),
      maxRecoveries: 10,
      logLevel: "silent",
    } as const;
    const member = await CrashableRuntime.start(options, {
      diesAt: () => this.#strikes(0.02),
      witness: (attempt, outcome) => {
        const effect = { ...attempt, owner, at: this.appends.length, isOver: false };
        this.effects.push(effect);
        void outcome.catch(() => {}).then(() => Object.assign(effect, { isOver: true }));
      },
    }).catch((error) => {
      // It has died, or failed to write, while it stored its schedule.
      if (error.code !== "STORE_FAILED") throw error;
    });
    if (!member) return this.start(place);
    this.members[place] = member;
    void member.dead.then(() => sleep(dice.between(0, 200))).then(() => this.start(place));
  }

  /** The store, for a runtime that takes no runs unless it is asked to. */
  storeForVisits(): Store {
    const open = async (options) => {
      const inner = await this.store.open(options);
      const append = async (id, head, entries, ...more) => {
        const next = await inner.append(id, head, entries, ...more);
        if (next !== undefined) this.appends.push({ id, writer: options.owner, entries: [...entries] });
        return next;
      };
      const own = { append, due: async () => [] };
      return new Proxy(inner, { get: (_, name) => own[name] ?? inner[name]?.bind?.(inner) ?? inner[name] });
    };
    return { open };
  }

  /** Asks any runtime, and asks again if that one dies, fails or lacks the code, as a client would. */
  async ask<Result>(call: (runtime: CrashableRuntime["runtime"]) => Promise<Result>): Promise<Result> {
    for (;;) {
      const member = this.#dice.pick(this.members);
      try {
        return await call(member.runtime);
      } catch (error) {
        if (!["STORE_FAILED", "RUNTIME_CLOSED", "UNKNOWN_VERSION"].includes(error.code)) throw error;
        await sleep(50);
      }
    }
  }

  #strikes(odds: number) {
    return this.faultsLeft > 0 && this.#dice.chance(odds) && this.faultsLeft-- > 0;
  }

  /** The owner stops in the middle of an append, for longer than its lease. Others take its runs meanwhile. */
  #freeze(owner: string) {
    const lease = { until: Date.now() + LEASE_MS, thawed: sleep(LEASE_MS * 3) };
    this.#leases.set(owner, lease);
    void lease.thawed.then(() => sleep(20)).then(() => this.#leases.delete(owner));
  }

  #unreliable(inner: StoreConnection, owner: string): StoreConnection {
    const dice = this.#dice;
    const leases = this.#leases;
    const awake = () => leases.get(owner)?.thawed;
    return {
      append: async (id, head, entries, ...more) => {
        await (awake() ?? dice.pause());
        if (this.#strikes(0.01)) throw new Error("The disk is full");
        const next = await inner.append(id, head, entries, ...more);
        if (next !== undefined) this.appends.push({ id, writer: owner, entries: [...entries] });
        if (this.#strikes(0.01)) throw new Error("The answer was lost");
        if (!leases.has(owner) && this.#strikes(0.015)) this.#freeze(owner);
        await awake();
        return next;
      },
      read: async (id, head) => {
        await awake();
        const page = await inner.read(id, head);
        await dice.pause();
        return page;
      },
      list: (query) => inner.list(query),
      // Notices may come twice.
      watch: (id, listener) => inner.watch(id, () => dice.times(1, 2, listener)),
      due: (query) => inner.due(query),
      presenceOf: async (other) => {
        const presence = await inner.presenceOf(other);
        return presence === "live" && other !== owner && (leases.get(other)?.until ?? Infinity) < Date.now()
          ? "silent"
          : presence;
      },
      renewLease: async () => {
        await awake();
        leases.delete(owner);
        return Date.now() + LEASE_MS;
      },
      close: (effects) => inner.close(effects),
    } as StoreConnection;
  }
}
