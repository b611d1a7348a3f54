import { type Log, Serial } from "../../../actors/index.ts";
import { messageOf } from "../../../machines/error.ts";
import { type Database, fileOf, type StoreFile, watchFiles } from "./database.ts";
import type { WriterThread } from "./thread.ts";
import { applyWrite, prepareWrites, type Write, type Writes } from "./writes.ts";

/** Writes that usually take longer than this are never made on the event loop. */
const QUICK_MS = 1;
/** Nor is one of more characters than this, which takes about that long on a fast disk. */
const SMALL_SIZE = 250_000;
/** How much the latest write counts towards the usual time. */
const WEIGHT = 1 / 8;

/**
 * Makes a connection's writes, one at a time, on a thread of their own so that the event loop need not wait for the
 * disk. A small write to a quick disk is made on the loop while the thread starts, and when no other run is at work:
 * there the way to the thread and back costs more than the write.
 */
export class Writer {
  /** The runs that this connection owns, each by its listener. */
  readonly runsAtWork = new Set<unknown>();
  readonly #file: StoreFile;
  readonly #checkFiles: () => void;
  readonly #writes: Writes;
  readonly #log: Log;
  readonly #serial = new Serial();
  #starting: Promise<void> | undefined;
  #thread: WriterThread | undefined;
  #usualMs = 0;

  constructor(db: Database, log: Log) {
    this.#file = fileOf(db);
    this.#writes = prepareWrites(db);
    this.#checkFiles = watchFiles(this.#file);
    this.#log = log;
  }

  /** Throws SQLITE_BUSY if another process has the database locked. `size` is in characters. */
  write<Name extends keyof Writes>(
    name: Name,
    argument: Parameters<Writes[Name]>[0],
    size = 0,
  ): Promise<ReturnType<Writes[Name]>> {
    return this.#serial.run(() => this.#write({ name, argument }, size)) as Promise<ReturnType<Writes[Name]>>;
  }

  close(): Promise<void> {
    return this.#serial.run(async () => {
      this.#starting ??= Promise.resolve();
      await this.#starting;
      await this.#thread?.close();
    });
  }

  async #write(write: Write, size: number): Promise<unknown> {
    const isCheap = size <= SMALL_SIZE && this.#usualMs <= QUICK_MS;
    const wantsThread = !isCheap || this.runsAtWork.size > 1;
    if (wantsThread) this.#starting ??= this.#startThread();
    // A cheap write does not wait for the thread to start.
    if (!isCheap) await this.#starting;
    const thread = wantsThread && this.#thread?.isUp ? this.#thread : undefined;
    const { result, error, ms } = thread ? await thread.perform(write) : applyWrite(this.#writes, write);
    if (size <= SMALL_SIZE) this.#usualMs += (ms - this.#usualMs) * WEIGHT;
    this.#checkFiles();
    if (error) throw Object.assign(new Error(error.message), error);
    return result;
  }

  /** A bundler may have left its file behind, or a sandbox may forbid threads. The writes are as durable without it. */
  async #startThread(): Promise<void> {
    const lost = (error: unknown): void =>
      this.#log.warn({ error: messageOf(error) }, "no thread for SQLite's commits, so they hold up the event loop");
    try {
      const { WriterThread } = await import("./thread.ts");
      this.#thread = await WriterThread.start(this.#file, lost);
    } catch (error) {
      lost(error);
    }
  }
}
