import TinyQueue from "tinyqueue";
import { endOfLane, laneOf, priorityOf } from "../journal/standing.ts";
import type { DueQuery, DueRun, StoreConnection } from "../journal/store.ts";

// The order of dispatch: priority, then tenants in turn, then deadline, then arrival. A lane is what one tenant has
// waiting at one priority, and a rank begins with its lane. No tenant counts as a tenant of its own.

/** Priorities are any numbers, so not all can be remembered. One that is forgotten starts from its first lane. */
const MAX_PRIORITIES_KEPT = 1000;

interface Ranked {
  readonly rank: string;
}

interface TenantLane<Item> {
  readonly name: string;
  readonly priority: string;
  readonly items: TinyQueue<Item>;
  /** When it last went to the back. */
  turn: number;
}

function byTurn(a: TenantLane<unknown>, b: TenantLane<unknown>): number {
  return a.priority === b.priority ? a.turn - b.turn : a.priority < b.priority ? -1 : 1;
}

/** A queue in which the lanes of the highest priority give one item each, round and round. */
export class Turns<Item extends Ranked> {
  readonly #lanes = new Map<string, TenantLane<Item>>();
  readonly #next = new TinyQueue<TenantLane<Item>>([], byTurn);
  readonly #inOrder: (a: Item, b: Item) => number;
  readonly #isLive: (item: Item) => boolean;
  #turns = 0;

  /** `inOrder` sorts a lane. An item that is no longer live still comes out, but does not use up its lane's turn. */
  constructor(items: Iterable<Item>, inOrder: (a: Item, b: Item) => number, isLive: (item: Item) => boolean) {
    this.#inOrder = inOrder;
    this.#isLive = isLive;
    for (const item of items) this.push(item);
  }

  /** The items, so ordered that a queue made of them has the same turns. */
  get data(): Item[] {
    return this.#next.data.toSorted(byTurn).flatMap(({ items }) => items.data);
  }

  /** The lanes that have anything. */
  get lanes(): ReadonlyMap<string, unknown> {
    return this.#lanes;
  }

  push(item: Item): void {
    const name = laneOf(item.rank);
    let lane = this.#lanes.get(name);
    if (!lane) {
      lane = { name, priority: priorityOf(name), items: new TinyQueue([], this.#inOrder), turn: ++this.#turns };
      this.#lanes.set(name, lane);
      this.#next.push(lane);
    }
    lane.items.push(item);
  }

  peek(): Item | undefined {
    return this.#next.peek()?.items.peek();
  }

  pop(): Item | undefined {
    const lane = this.#next.pop();
    if (!lane) return undefined;
    const item = lane.items.pop() as Item;
    if (this.#isLive(item)) lane.turn = ++this.#turns;
    if (lane.items.length > 0) this.#next.push(lane);
    else this.#lanes.delete(lane.name);
    return item;
  }
}

/** The same turns for runs that wait in a store, whose index it walks lane by lane. A long lane costs it nothing. */
export class StoredTurns {
  readonly #store: StoreConnection;
  /** By priority, the lane that was served last. */
  readonly #served = new Map<string, string>();

  constructor(store: StoreConnection) {
    this.#store = store;
  }

  /** The runs to claim, given `first`: a full page of the store's answer to the query. */
  async pick(query: DueQuery, first: readonly DueRun[]): Promise<DueRun[]> {
    const { limit } = query;
    const priority = priorityOf(first[0]?.rank ?? "");
    const served = this.#served.get(priority);
    const found = new Map<string, DueRun & Ranked>();
    const lanes = new Set<string>();
    /** Says which lane the page ends in, if another of this priority may follow. */
    const note = (page: readonly DueRun[], asked: number): string | undefined => {
      const runs = (page as readonly (DueRun & Ranked)[]).filter(({ rank }) => rank.startsWith(priority));
      for (const run of runs) {
        found.set(run.id, run);
        lanes.add(laneOf(run.rank));
      }
      return runs.length === asked ? laneOf(runs[asked - 1]?.rank ?? "") : undefined;
    };
    const walk = async (from: string | undefined, isPast: (lane: string) => boolean): Promise<void> => {
      for (let lane = from; lane !== undefined && lanes.size < limit && !isPast(lane); ) {
        // The more lanes there are, the less is needed of each.
        const share = Math.ceil(limit / (lanes.size + 1));
        lane = note(await this.#store.due({ ...query, fromRank: endOfLane(lane), limit: share }), share);
      }
    };
    await walk(served, () => false);
    await walk(note(first, limit), (lane) => served !== undefined && endOfLane(lane) >= endOfLane(served));

    const order = new Map([...found.values()].map((run, index) => [run, index]));
    const asFound = (a: DueRun & Ranked, b: DueRun & Ranked): number =>
      a.rank === b.rank ? (order.get(a) ?? 0) - (order.get(b) ?? 0) : a.rank < b.rank ? -1 : 1;
    const turns = new Turns(order.keys(), asFound, () => true);
    const picked = Array.from({ length: Math.min(limit, found.size) }, () => turns.pop() as DueRun & Ranked);
    this.#served.set(priority, laneOf(picked.at(-1)?.rank ?? priority));
    if (this.#served.size > MAX_PRIORITIES_KEPT) this.#served.delete(this.#served.keys().next().value as string);
    return picked;
  }
}
