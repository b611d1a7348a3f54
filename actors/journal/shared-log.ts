import { Serial } from "./serial.ts";
import type { Head, JournalKind, StoreConnection, Summary, Written } from "./store.ts";

/** The ids of journals that are not runs begin with this, and no run's may. */
export const RESERVED_PREFIX = "\u001f";

/** The first entry of an append that has taken the place of all before it. */
const RESTARTED: Written = { type: "log.restarted" };

/** Whose something is. The same `userId` in two tenants is two people, and no tenant is a tenant of its own. */
export interface Whose {
  readonly tenantId?: string | undefined;
  readonly userId?: string | undefined;
}

export interface LogAddress extends Whose {
  readonly kind: JournalKind;
  /** With the tenant, so that it is found when they are forgotten. */
  readonly userId: string | undefined;
  readonly key: readonly string[];
}

/** A tenant's has a pair where others have the user, so no choice of names makes two addresses one. */
export function logIdOf({ kind, tenantId, userId, key }: LogAddress): string {
  const user = userId ?? null;
  return RESERVED_PREFIX + JSON.stringify([kind, tenantId === undefined ? user : [tenantId, user], ...key]);
}

export function addressOf(id: string): LogAddress {
  const [kind, whose, ...key] = JSON.parse(id.slice(RESERVED_PREFIX.length));
  const [tenantId, userId] = Array.isArray(whose) ? whose : [undefined, whose];
  return { kind, tenantId, userId: userId ?? undefined, key };
}

export function logSummaryOf({ kind, tenantId, userId }: LogAddress): Summary {
  return { kind, agent: "", tenantId, userId, status: undefined, ended: false, owner: undefined, dueAt: undefined };
}

export interface Fold<Item> {
  apply(entry: Item): void;
}

/**
 * A journal that is not a run's and has no owner, such as a session's, with its fold kept in this process. Like a
 * run's it needs only the conditional append, so it works on every store.
 */
export class SharedLog<Item extends Written, State extends Fold<Item>> {
  readonly id: string;
  /** As of the latest read or write. It is another object once the log has been replaced. */
  state: State;
  readonly #store: StoreConnection;
  readonly #summary: Summary;
  readonly #empty: () => State;
  #head: Head = 0;
  readonly #serial = new Serial();

  constructor(store: StoreConnection, address: LogAddress, empty: () => State) {
    this.id = logIdOf(address);
    this.state = empty();
    this.#store = store;
    this.#empty = empty;
    this.#summary = logSummaryOf(address);
  }

  /** As of the latest read or write. */
  get head(): Head {
    return this.#head;
  }

  /** Folds in what has been appended since. */
  refresh(): Promise<State> {
    return this.#serial.run(() => this.#read());
  }

  /** Appends what `decide` makes of the latest state. It is called again after each conflict. */
  decide(decide: (state: State) => readonly Item[] | Promise<readonly Item[]>): Promise<State> {
    return this.#serial.run(() => this.#write(decide, false));
  }

  /** Stores what `decide` gives in place of the whole log, which is how things in it are forgotten. */
  replace(decide: (state: State) => readonly Item[] | Promise<readonly Item[]>): Promise<State> {
    return this.#serial.run(() => this.#write(decide, true));
  }

  async #read(): Promise<State> {
    const { entries, head } = await this.#store.read<Written>(this.id, this.#head);
    return this.#fold(entries, head);
  }

  async #write(
    decide: (state: State) => readonly Item[] | Promise<readonly Item[]>,
    replaces: boolean,
  ): Promise<State> {
    for (;;) {
      const decided = await decide(await this.#read());
      if (decided.length === 0 && (!replaces || this.#head === 0)) return this.state;
      const entries = replaces ? [RESTARTED, ...decided] : decided;
      const head = await this.#store.append(
        this.id,
        this.#head,
        entries,
        this.#head === 0 ? this.#summary : undefined,
        replaces,
      );
      if (head !== undefined) return this.#fold(entries, head);
    }
  }

  #fold(entries: readonly Written[], head: Head): State {
    for (const entry of entries) {
      if (entry.type === RESTARTED.type) this.state = this.#empty();
      else this.state.apply(entry as Item);
    }
    this.#head = head;
    return this.state;
  }
}
