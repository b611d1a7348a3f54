import { messageOf } from "../../machines/error.ts";
import type { Log } from "../journal/log.ts";
import { SharedLog } from "../journal/shared-log.ts";
import type { StoreConnection } from "../journal/store.ts";
import { type LimitEntry, type LimitPlace, type LimitRequest, LimitState, nameOf } from "./limit-state.ts";
import { Poller } from "./poller.ts";

/** How often a limit for which runs wait here is looked at, in case a notice or a holder's leaving was lost. */
const CHECK_MS = 250;
/** How long a place that nobody is known to want may stay taken, so that giving it up can share the next append. */
const LINGER_MS = 20;
/** A log is shortened once it has this many entries more than twice what it needs. */
const SPARE_ENTRIES = 256;

/** Whoever waits, as far as it can be told to stop. */
export interface Stoppable {
  readonly isStopped: boolean;
  onStop(listener: () => void): () => void;
}

export interface LimitHost {
  readonly store: StoreConnection;
  readonly log: Log;
  /** Whether a run here has the place, and so will say when it settles. */
  isInUseHere(place: LimitPlace): boolean;
  /** Resolves once the store shows that the run is done with the place, or when `until` stops. */
  whenOver(place: LimitPlace, until: Stoppable): Promise<void>;
}

/**
 * One key's limit. It has no lease of its own: places are held by runs, and go with them from owner to owner. Whoever
 * stores a run's pause or ending gives its place up. If that process dies first, one that waits for the place does.
 */
export class KeyedLimit {
  readonly #host: LimitHost;
  readonly #log: SharedLog<LimitEntry, LimitState>;
  /** By name, what wakes each run that waits here. */
  readonly #waiters = new Map<string, () => void>();
  /** By name, the holders elsewhere that are being followed. */
  readonly #followed = new Map<string, AbortController>();
  /** The holders at the last check. Most leave before the next, and are never followed. */
  #seen = new Set<string>();
  #seenAt = Number.NEGATIVE_INFINITY;
  #unsent: LimitEntry[] = [];
  #nextWrite: Promise<void> | undefined;
  #lastWrite: Promise<void> | undefined;
  #lingering: NodeJS.Timeout | undefined;
  #stopWatching: (() => void) | undefined;

  constructor(name: string, host: LimitHost) {
    this.#host = host;
    const address = { kind: "dispatch", userId: undefined, key: ["limit", name] } as const;
    this.#log = new SharedLog(host.store, address, () => new LimitState());
  }

  get isIdle(): boolean {
    return this.#waiters.size === 0 && this.#unsent.length === 0 && !this.#lastWrite;
  }

  /** Stores the request, unless an earlier owner of the run has. */
  ask(request: LimitRequest): Promise<void> {
    this.#unsent.push(request);
    return this.#write();
  }

  isHeldBy(place: LimitPlace): boolean {
    return this.#log.state.holders.has(nameOf(place));
  }

  /** Resolves once a run that has asked is let in, or has stopped. */
  turnOf(place: LimitPlace, run: Stoppable): Promise<void> {
    if (run.isStopped || this.isHeldBy(place)) return Promise.resolve();
    const name = nameOf(place);
    return new Promise((resolve) => {
      const wake = (): void => {
        forget();
        if (this.#waiters.get(name) === wake) this.#waiters.delete(name);
        if (this.#waiters.size === 0) this.#stopWatching?.();
        resolve();
      };
      const forget = run.onStop(wake);
      this.#waiters.set(name, wake);
      if (!this.#stopWatching) this.#watch();
    });
  }

  /** For a run whose pause or ending is stored. */
  leave({ run, at, round }: LimitPlace): void {
    this.#unsent.push({ type: "limit.left", run, at, round });
    const { size, holders } = this.#log.state;
    if (size > holders.size) void this.flush();
    else this.#lingering ??= setTimeout(() => this.flush(), LINGER_MS).unref();
  }

  /** Resolves once all that has been given up is written, or has failed to be. */
  async flush(): Promise<void> {
    await (this.#unsent.length > 0 ? this.#write() : this.#lastWrite)?.catch(this.#warn);
  }

  readonly #warn = (error: unknown): void =>
    this.#host.log.warn({ error: messageOf(error) }, "a limit could not be brought up to date yet");

  /** All that comes while one append is under way shares the next. */
  #write(): Promise<void> {
    if (this.#nextWrite) return this.#nextWrite;
    const append = (): Promise<void> =>
      this.#append().finally(() => {
        if (this.#lastWrite === write) this.#lastWrite = undefined;
      });
    const write: Promise<void> = (this.#lastWrite ?? Promise.resolve()).then(append, append);
    this.#nextWrite = write;
    this.#lastWrite = write;
    return write;
  }

  async #append(): Promise<void> {
    const entries = this.#unsent;
    this.#unsent = [];
    this.#nextWrite = undefined;
    clearTimeout(this.#lingering);
    this.#lingering = undefined;
    const newsFor = (state: LimitState): LimitEntry[] => {
      // A run that is cancelled as it asks has both entries here.
      const asked = new Set<string>();
      return entries.filter((entry) => {
        const name = nameOf(entry);
        return entry.type === "limit.left" ? state.has(name) || asked.has(name) : !state.has(name) && asked.add(name);
      });
    };
    const { length, size } = this.#log.state;
    if (length > 2 * size + SPARE_ENTRIES)
      await this.#log.replace((state) => [...state.shortened(), ...newsFor(state)]);
    else await this.#log.decide(newsFor);
    this.#wakeHolders();
  }

  #wakeHolders(): void {
    if (this.#waiters.size === 0) return;
    for (const name of this.#log.state.holders.keys()) this.#waiters.get(name)?.();
  }

  #watch(): void {
    const reading = new Poller(CHECK_MS, this.#warn, () => this.#check());
    const unwatch = this.#host.store.watch(this.#log.id, () => void reading.now());
    this.#stopWatching = () => {
      this.#stopWatching = undefined;
      unwatch();
      void reading.stop();
      for (const following of this.#followed.values()) following.abort();
    };
    // A place may have come free before the watch began.
    void reading.now();
  }

  async #check(): Promise<void> {
    await this.#log.refresh();
    this.#wakeHolders();
    if (this.#waiters.size === 0 || performance.now() - this.#seenAt < CHECK_MS / 2) return;
    this.#seenAt = performance.now();
    const { holders } = this.#log.state;
    for (const [name, following] of this.#followed) if (!holders.has(name)) following.abort();
    for (const [name, place] of holders)
      if (this.#seen.has(name) && !this.#followed.has(name) && !this.#host.isInUseHere(place))
        this.#follow(name, place);
    this.#seen = new Set(holders.keys());
  }

  #follow(name: string, place: LimitPlace): void {
    const following = new AbortController();
    const { signal } = following;
    const until: Stoppable = {
      get isStopped() {
        return signal.aborted;
      },
      onStop(listener) {
        signal.addEventListener("abort", listener);
        return () => signal.removeEventListener("abort", listener);
      },
    };
    this.#followed.set(name, following);
    void this.#host
      .whenOver(place, until)
      .then(() => signal.aborted || this.leave(place), this.#warn)
      .finally(() => this.#followed.delete(name));
  }
}
