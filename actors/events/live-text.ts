import type { Journal } from "../journal/journal.ts";
import type { EventBus } from "./bus.ts";
import { addressed, type LiveEvent } from "./events.ts";
import type { Relay } from "./relay.ts";

interface LiveTextHost {
  readonly bus: EventBus;
  readonly relay: Relay;
}

/** What a run writes between its entries. It goes to readers here and elsewhere, and is kept for those who come late. */
export class LiveText {
  /** The other runtimes in which the run is being read. */
  readers: readonly string[] | undefined;
  /** Since the worker took the run, or since the last reset. */
  text: TextBuffer | undefined;
  /** That of the reply which is being written. */
  reasoning: TextBuffer | undefined;
  readonly #journal: Journal;
  readonly #host: LiveTextHost;
  #resets = 0;
  #reasonings = 0;

  constructor(journal: Journal, host: LiveTextHost) {
    this.readers = journal.state.created.readers;
    this.#journal = journal;
    this.#host = host;
  }

  /** Sends another runtime the text so far, and all live events from now on. */
  addReader(runtime: string): void {
    const { readers = [], reasoning, text } = this;
    if (!readers.includes(runtime)) this.readers = [...readers, runtime];
    if (reasoning) this.#relay(runtime, { type: "reasoning.delta", text: reasoning.toString() }, 0, 0);
    if (text) this.#relay(runtime, { type: "text.delta", text: text.toString() }, 0);
  }

  emit(event: LiveEvent): void {
    if (event.type === "text.reset") {
      this.text = undefined;
      this.#resets++;
    }
    if (event.type === "reasoning.reset") this.endReasoning();
    if (this.readers) for (const runtime of this.readers) this.#relay(runtime, event, this.text?.length ?? 0);
    if (event.type === "text.delta") {
      this.text ??= new TextBuffer();
      this.text.add(event.text);
    } else if (event.type === "reasoning.delta") {
      this.reasoning ??= new TextBuffer();
      this.reasoning.add(event.text);
    }
    const { bus } = this.#host;
    const { state } = this.#journal;
    if (state.created.watched || bus.isHeard(state.id)) this.#journal.afterStored(bus.live, addressed(event, state));
  }

  endReasoning(): void {
    this.reasoning = undefined;
    this.#reasonings++;
  }

  /** At once, ahead of the entries before it: the append that stores those may also end the run, and its readers. */
  #relay(runtime: string, event: LiveEvent, offset: number, reasoned = this.reasoning?.length ?? 0): void {
    const { state, positionAhead } = this.#journal;
    const sent = this.#host.relay.send(runtime, {
      type: "live.relayed",
      id: state.id,
      event,
      position: positionAhead,
      epoch: state.standing.epoch,
      resets: this.#resets,
      offset,
      reasoned,
      reasonings: this.#reasonings,
    });
    if (sent) this.#journal.writeAfter(sent);
  }
}

/** How many pieces are kept apart. Each costs far more than its characters until it is joined to the others. */
const MAX_LOOSE_PIECES = 1024;

/** Text that arrives in small pieces, in memory close to its own size. */
export class TextBuffer {
  length = 0;
  #joined = "";
  #loose = "";
  #looseCount = 0;

  add(piece: string): void {
    this.length += piece.length;
    if (++this.#looseCount < MAX_LOOSE_PIECES) this.#loose += piece;
    else {
      // `join` copies the characters, where `+` only links its two sides.
      this.#joined += [this.#loose, piece].join("");
      this.#loose = "";
      this.#looseCount = 0;
    }
  }

  toString(): string {
    return this.#joined + this.#loose;
  }
}
