/** All the chance in one simulation, from one seed (mulberry32). */
export class Dice {
  #state: number;
  #labels = 0;

  constructor(seed: number) {
    this.#state = Math.imul(seed, 0x9e3779b1);
  }

  next = () => {
    this.#state = (this.#state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(this.#state ^ (this.#state >>> 15), 1 | this.#state);
    mixed = (mixed + Math.imul(mixed ^ (mixed >>> 7), 61 | mixed)) ^ mixed;
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
  chance = (odds: number) => this.next() < odds;
  between = (least: number, most: number) => least + Math.floor(this.next() * (most - least + 1));
  pick = <Item>(items: readonly Item[]) => items[this.between(0, items.length - 1)];
  times = <Item>(least: number, most: number, make: (index: number) => Item) =>
    Array.from({ length: this.between(least, most) }, (_, index) => make(index));
  label = () => `L${++this.#labels}`;
  /** Lets other work overtake, now and then. */
  pause = () => (this.chance(0.4) ? sleep(this.between(1, 30)) : undefined);
}

export const sleep = (ms: number) => new Promise<void>((resolve) => setTimeout(resolve, ms));
