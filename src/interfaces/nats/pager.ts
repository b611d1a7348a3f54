import { setImmediate } from "node:timers/promises";
import { z } from "zod";
import type { RunEvent } from "../../../actors/index.ts";
import { within } from "../../base/waiting.ts";
import { weigh } from "../protocol/bodies.ts";
import type { EventReading } from "../protocol/gateway.ts";

/** Stands among the events after all that the run had stored when the reader asked for it. */
export interface Mark {
  readonly type: "mark";
  readonly mark: number;
}

export interface EventPage {
  readonly id: string;
  readonly events: readonly (RunEvent | Mark)[];
  /** The subject at which to ask for the next page. Absent on the last. */
  readonly more?: string;
}

/** With neither, it asks for the next page. */
export const moreSchema = z.strictObject({ mark: z.int().optional(), stop: z.boolean().optional() });

/** An event's keys and punctuation, which `weigh` leaves out. */
const EVENT_OVERHEAD_BYTES = 100;

/** Cuts a run's events into pages. A page leaves as soon as it has anything, with all that is ready by then. */
export class Pager {
  readonly #reading: EventReading;
  /** The event that the last page waited for in vain, or had no room for. */
  #next: Promise<IteratorResult<RunEvent>> | undefined;

  constructor(reading: EventReading) {
    this.#reading = reading;
  }

  async read(waitMs: number, maxBytes: number): Promise<{ events: RunEvent[]; isLast: boolean }> {
    const events: RunEvent[] = [];
    let result = await within(waitMs, this.#peek());
    const nextTurn = setImmediate(undefined);
    let bytes = 0;
    while (result && !result.done) {
      bytes += weigh(result.value) + EVENT_OVERHEAD_BYTES;
      if (bytes > maxBytes && events.length > 0) break;
      events.push(result.value);
      this.#next = undefined;
      // A failure stays in `#next`, and is the next page.
      result = await Promise.race([this.#peek(), nextTurn]).catch(() => undefined);
    }
    return { events, isLast: result?.done === true };
  }

  async mark(mark: number): Promise<void> {
    await this.#reading.level?.();
    this.#reading.queue.push({ type: "mark", mark } satisfies Mark as unknown as RunEvent);
  }

  #peek(): Promise<IteratorResult<RunEvent>> {
    this.#next ??= this.#reading.queue.next();
    return this.#next;
  }
}
