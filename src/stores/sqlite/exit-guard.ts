/** How long an exit waits for the write that is under way. One that is cut off is rolled back, as after a crash. */
const MAX_WAIT_MS = 5000;

const [IDLE, BUSY, EXITING] = [0, 1, 2];

const watched = new Set<ExitGuard>();

function onExit(): void {
  for (const guard of watched) guard.shut();
}

/**
 * Keeps `process.exit()` and the thread that writes apart. Node stops a thread wherever it is, and better-sqlite3
 * aborts the whole process if that is in the middle of one of its calls.
 */
export class ExitGuard {
  readonly shared: Int32Array;

  constructor(shared: Int32Array = new Int32Array(new SharedArrayBuffer(4))) {
    this.shared = shared;
  }

  /** On the main thread. Gives the function to call once the other has ended. */
  watch(): () => void {
    if (watched.add(this).size === 1) process.on("exit", onExit);
    return () => {
      if (watched.delete(this) && watched.size === 0) process.off("exit", onExit);
    };
  }

  shut(): void {
    if (Atomics.exchange(this.shared, 0, EXITING) === BUSY) Atomics.wait(this.shared, 0, EXITING, MAX_WAIT_MS);
  }

  /** On the thread that writes. If the process is exiting, this never returns. */
  around<Result>(work: () => Result): Result {
    if (Atomics.compareExchange(this.shared, 0, IDLE, BUSY) !== IDLE) this.#stand();
    try {
      return work();
    } finally {
      if (Atomics.compareExchange(this.shared, 0, BUSY, IDLE) !== BUSY) this.#stand();
    }
  }

  /** Tells the main thread that it may go on, and waits to be stopped. */
  #stand(): void {
    Atomics.store(this.shared, 0, IDLE);
    Atomics.notify(this.shared, 0);
    Atomics.wait(this.shared, 0, IDLE);
  }
}
