type Callback = ((value: never) => unknown) | null | undefined;

/** Marks a resolving function that has been called. `Promise.race` gives the same ones to all of its rivals. */
const SPENT = Symbol("spent");

type Resolver = NonNullable<Callback> & { [SPENT]?: true };

function resolverIn(callback: Callback): Resolver | undefined {
  const isNative = callback?.name === "" && Function.prototype.toString.call(callback).endsWith("{ [native code] }");
  return isNative ? callback : undefined;
}

function spending(resolver: Resolver | undefined): Callback {
  if (!resolver) return undefined;
  return (value) => {
    resolver[SPENT] = true;
    return resolver(value);
  };
}

/**
 * A promise that knows whether any code still waits for it. One that nobody has awaited yet does not pause its
 * function, and one that has lost a race takes no signal.
 */
export class Watched<Value> extends Promise<Value> {
  static {
    // `await` does not call `then` on a promise whose constructor is Promise, and `Promise.race` hides its resolving
    // functions from any other. Both read this first.
    Object.defineProperty(Watched.prototype, "constructor", {
      get(this: object): PromiseConstructor {
        if (#reads in this) this.#observe();
        return Promise;
      },
    });
  }

  /** Those that no `then` has followed are `await`s. */
  #reads = 0;
  #isObserved = false;
  #hasRaced = false;
  /** The promise whose `then` gave this one. */
  #source: Watched<unknown> | undefined;
  #listeners: (() => boolean)[] | undefined;
  readonly #onObserved: () => void;

  constructor(executor: ConstructorParameters<typeof Promise<Value>>[0], onObserved: () => void) {
    super(executor);
    this.#onObserved = onObserved;
  }

  get isAwaited(): boolean {
    return this.#reads > 0 || this.#listeners?.some((isListening) => isListening()) === true;
  }

  /** Code has raced it, or a promise made from it, and has gone on without it. A `catch` alone is no race. */
  get hasLost(): boolean {
    return this.#hasRaced && !this.isAwaited;
  }

  /** A failure that nobody awaits must not end the process. */
  markHandled(): void {
    super.then(undefined, () => {});
  }

  // biome-ignore lint/suspicious/noThenProperty: it is a promise.
  override then<Fulfilled = Value, Rejected = never>(
    onFulfilled?: ((value: Value) => Fulfilled | PromiseLike<Fulfilled>) | null,
    onRejected?: ((reason: unknown) => Rejected | PromiseLike<Rejected>) | null,
  ): Promise<Fulfilled | Rejected> {
    const reads = this.#reads;
    const [resolve, reject] = [resolverIn(onFulfilled), resolverIn(onRejected)];
    const next = super.then(
      (spending(resolve) as typeof onFulfilled) ?? onFulfilled,
      (spending(reject) as typeof onRejected) ?? onRejected,
    );
    this.#reads = Math.max(reads - 1, 0);
    if (resolve) {
      for (let raced: Watched<unknown> | undefined = this; raced; raced = raced.#source) raced.#hasRaced = true;
      this.#listen(() => !resolve[SPENT] && !reject?.[SPENT]);
      return next;
    }
    const derived = new Watched<Fulfilled | Rejected>((follow) => follow(next), this.#onObserved);
    derived.#source = this;
    this.#listen(() => (derived.#isObserved ? derived.isAwaited : Boolean(onFulfilled)));
    return derived;
  }

  #listen(isListening: () => boolean): void {
    if (this.#listeners) this.#listeners.push(isListening);
    else this.#listeners = [isListening];
  }

  #observe(): void {
    this.#reads++;
    this.#isObserved = true;
    this.#onObserved();
  }
}
