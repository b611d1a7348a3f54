import { once } from "node:events";
import { Worker } from "node:worker_threads";
import type { StoreFile } from "./database.ts";
import { ExitGuard } from "./exit-guard.ts";
import type { Write, WriteOutcome } from "./writes.ts";

export interface ThreadData {
  readonly file: StoreFile;
  readonly guard: Int32Array;
}

/** The main thread's side of the thread that writes. It keeps the process alive only while something is asked of it. */
export class WriterThread {
  isUp = true;
  readonly #worker: Worker;
  #asked: { resolve(outcome: WriteOutcome): void; reject(error: unknown): void } | undefined;

  /** `onLost` hears if it dies later. */
  static async start(file: StoreFile, onLost: (error: unknown) => void): Promise<WriterThread> {
    const guard = new ExitGuard();
    const workerData: ThreadData = { file, guard: guard.shared };
    // With the program's own flags, whatever it preloads would be started a second time.
    const worker = new Worker(new URL("./thread-main.js", import.meta.url), {
      workerData,
      execArgv: [],
      env: {},
    });
    worker.once("exit", guard.watch());
    await once(worker, "message");
    return new WriterThread(worker, onLost);
  }

  private constructor(worker: Worker, onLost: (error: unknown) => void) {
    this.#worker = worker;
    worker.on("message", (outcome: WriteOutcome) => {
      worker.unref();
      this.#asked?.resolve(outcome);
    });
    worker.on("error", (error) => {
      this.isUp = false;
      onLost(error);
      this.#asked?.reject(error);
    });
    worker.unref();
  }

  /** One at a time. */
  perform(write: Write): Promise<WriteOutcome> {
    return new Promise((resolve, reject) => {
      this.#asked = { resolve, reject };
      this.#worker.ref();
      this.#worker.postMessage(write);
    });
  }

  /** Resolves once its connection is closed. */
  async close(): Promise<void> {
    if (!this.isUp) return;
    this.isUp = false;
    this.#worker.ref();
    await this.#worker.terminate();
  }
}
