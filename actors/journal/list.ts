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

/**
 * A doubly linked list, for items that come and go with every call. A Set would hash each, and resize all the time.
 * It is a ring, in which the list itself is the node between the last item and the first.
 */
export class List<Item> extends ListNode<Item> {
  constructor() {
    super(undefined);
  }

  get isEmpty(): boolean {
    return this.after === this;
  }

  add(item: Item): ListNode<Item> {
    const node = new ListNode(item);
    node.before = this.before;
    node.after = this;
    node.before.after = node.after.before = node;
    return node;
  }

  shift(): Item | undefined {
    const first = this.after;
    const { item } = first;
    if (first !== this) first.remove();
    return item;
  }

  /** Gives the items that it has now, but for those that are removed before their turn. */
  *[Symbol.iterator](): Generator<Item> {
    const nodes: ListNode<Item>[] = [];
    for (let node = this.after; node !== this; node = node.after) nodes.push(node);
    for (const { item } of nodes) if (item !== undefined) yield item;
  }
}
