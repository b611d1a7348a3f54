type Listener = () => void;

/** Listeners by the id of the journal that they watch. */
export class Watchers {
  /** Every run that is under way has one, and few have more. */
  readonly #listeners = new Map<string, Listener | Listener[]>();

  /** How many journals are watched. */
  get size(): number {
    return this.#listeners.size;
  }

  get ids(): Iterable<string> {
    return this.#listeners.keys();
  }

  add(id: string, listener: Listener): () => void {
    this.#listeners.set(id, this.#listeners.has(id) ? [...this.#of(id), listener] : listener);
    return this.#remove.bind(this, id, listener);
  }

  /** Says whether anyone was listening. */
  notify(id: string): boolean {
    const listeners = this.#of(id);
    for (const listener of listeners) listener();
    return listeners.length > 0;
  }

  #remove(id: string, listener: Listener): void {
    const others = this.#of(id).filter((other) => other !== listener);
    if (others.length > 0) this.#listeners.set(id, others);
    else this.#listeners.delete(id);
  }

  #of(id: string): readonly Listener[] {
    const found = this.#listeners.get(id) ?? [];
    return typeof found === "function" ? [found] : found;
  }
}
