/** The most bytes that are sent and not yet acknowledged, unless one message has more. */
const MAX_BYTES = 2 ** 21;

/**
 * Holds messages back while the connection has enough to carry. Whatever is written to it waits behind all that was
 * written before, so without this a burst on a slow link would hold up leases and pings until both ran out.
 */
export class SendWindow {
  readonly #waiting = new Set<{ readonly bytes: number; go(): void }>();
  #bytes = 0;

  async send<Result>(bytes: number, publish: () => Promise<Result>): Promise<Result> {
    if (this.#waiting.size === 0 && this.#fits(bytes)) this.#bytes += bytes;
    else await new Promise<void>((go) => this.#waiting.add({ bytes, go }));
    try {
      return await publish();
    } finally {
      this.#bytes -= bytes;
      for (const next of this.#waiting) {
        if (!this.#fits(next.bytes)) break;
        this.#waiting.delete(next);
        this.#bytes += next.bytes;
        next.go();
      }
    }
  }

  #fits(bytes: number): boolean {
    return this.#bytes === 0 || this.#bytes + bytes <= MAX_BYTES;
  }
}
