/** An item's place in a list. */
export class ListNode<Item> {
  item: Item | undefined;
  before: ListNode<Item> = this;
  after: ListNode<Item> = this;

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
  readonly #ends = new ListNode<Item>(undefined);

  get isEmpty(): boolean {
    return this.#ends.after === this.#ends;
  }

  add(item: Item): ListNode<Item> {
    const node = new ListNode(item);
    node.before = this.#ends.before;
    node.after = this.#ends;
    node.before.after = node.after.before = node;
    return node;
  }

  shift(): Item | undefined {
    const first = this.#ends.after;
    const { item } = first;
    if (first !== this.#ends) first.remove();
    return item;
  }

  /** Gives the items that it has now, but for those that are removed before their turn. */
  *[Symbol.iterator](): Generator<Item> {
    const nodes: ListNode<Item>[] = [];
    for (let node = this.#ends.after; node !== this.#ends; node = node.after) nodes.push(node);
    for (const { item } of nodes) if (item !== undefined) yield item;
  }
}
