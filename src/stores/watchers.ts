/** Listeners by the id of the journal that they watch. */
export class Watchers {
  readonly #listeners = new Map<string, (() => void)[]>();

  /** How many journals are watched. */
  get size(): number {
    return this.#listeners.size;
  }

  get ids(): Iterable<string> {
    return this.#listeners.keys();
  }

  add(id: string, listener: () => void): () => void {
    this.#listeners.set(id, (this.#listeners.get(id) ?? []).concat(listener));
    return () => {
      const others = this.#listeners.get(id)?.filter((other) => other !== listener);
      if (others?.length) this.#listeners.set(id, others);
      else this.#listeners.delete(id);
    };
  }

  /** Says whether anyone was listening. */
  notify(id: string): boolean {
    const listeners = this.#listeners.get(id) ?? [];
    for (const listener of listeners) listener();
    return listeners.length > 0;
  }
}
