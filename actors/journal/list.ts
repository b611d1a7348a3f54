/** An item's place in a list. */
export class Link<Item> {
  item: Item | undefined;
  before: Link<Item> = this;
  after: Link<Item> = this;

  constructor(item: Item | undefined) {
    this.item = item;
  }

  /** May be called more than once. */
  remove(): void {
    this.before.after = this.after;
    this.after.before = this.before;
    this.before = this.after = this;
    this.item = undefined;
  }
}

/** A doubly linked list, for items that come and go with every call. A Set would hash each, and resize all the time. */
export class List<Item> {
  readonly #ends = new Link<Item>(undefined);

  get isEmpty(): boolean {
    return this.#ends.after === this.#ends;
  }

  add(item: Item): Link<Item> {
    const link = new Link(item);
    link.before = this.#ends.before;
    link.after = this.#ends;
    link.before.after = link.after.before = link;
    return link;
  }

  shift(): Item | undefined {
    const first = this.#ends.after;
    const { item } = first;
    if (first !== this.#ends) first.remove();
    return item;
  }

  /** Gives the items that it has now, but for those that are removed before their turn. */
  *[Symbol.iterator](): Generator<Item> {
    const links: Link<Item>[] = [];
    for (let link = this.#ends.after; link !== this.#ends; link = link.after) links.push(link);
    for (const { item } of links) if (item !== undefined) yield item;
  }
}
