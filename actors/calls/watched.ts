type Callback = ((value: never) => unknown) | null | undefined;

/** The resolving functions that have been called. `Promise.race` gives the same ones to all of its rivals. */
const spent = new WeakSet<object>();

function isResolver(callback: Callback): callback is NonNullable<Callback> {
  return callback?.name === "" && Function.prototype.toString.call(callback).endsWith("{ [native code] }");
}

function spending<Given extends Callback>(callback: Given): Given {
  if (!isResolver(callback)) return callback;
  return ((value: never) => {
    spent.add(callback);
    return callback(value);
  }) as Given;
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
  #listeners: (() => boolean)[] = [];
  readonly #onObserved: () => void;

  constructor(executor: ConstructorParameters<typeof Promise<Value>>[0], onObserved: () => void) {
    super(executor);
    this.#onObserved = onObserved;
  }

  get isAwaited(): boolean {
    return this.#reads > 0 || this.#listeners.some((isListening) => isListening());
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
    const next = super.then(spending(onFulfilled), spending(onRejected));
    this.#reads = Math.max(reads - 1, 0);
    if (isResolver(onFulfilled)) {
      this.#listeners.push(() => !spent.has(onFulfilled) && !(onRejected && spent.has(onRejected)));
      return next;
    }
    const derived = new Watched<Fulfilled | Rejected>((resolve) => resolve(next), this.#onObserved);
    this.#listeners.push(() => (derived.#isObserved ? derived.isAwaited : Boolean(onFulfilled)));
    return derived;
  }

  #observe(): void {
    this.#reads++;
    this.#isObserved = true;
    this.#onObserved();
  }
}
