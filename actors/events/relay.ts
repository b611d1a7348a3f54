import type { RunState } from "../journal/run-state.ts";
import type { Messenger } from "../journal/store.ts";
import type { LiveEvent } from "./events.ts";
import { Mailboxes, type MailboxesHost } from "./mailboxes.ts";

/** How long events are kept for a reader who has yet to learn of their run, as a parent's reader does of a child. */
const EARLY_MS = 10_000;

/** A live event in its place: after the entry at `position`. */
export interface Placed {
  readonly position: number;
  readonly event: LiveEvent;
}

/** It says where in the text it belongs, so that a reader can tell what it has missed from what it has had. */
export interface Relayed extends Placed {
  readonly type: "live.relayed";
  readonly id: string;
  /** The claim of the run under which it was written, and how often the text had been reset since. */
  readonly epoch: number;
  readonly resets: number;
  /** The length of the text before it. */
  readonly offset: number;
  /** The length of the reply's reasoning before it, and how many reasonings have been ended or taken back. */
  readonly reasoned: number;
  readonly reasonings: number;
}

/** Asks a run's owner for the text so far, and for all live events from then on. */
interface TextRequest {
  readonly type: "live.requested";
  readonly id: string;
  readonly reader: string;
}

export interface RelayHost extends MailboxesHost {
  readonly journals: { visit(id: string, work: () => Promise<void>): Promise<void> };
  actorOf(id: string): { readonly context: { addReader(runtime: string): void } } | undefined;
}

/** Carries live events from a run's owner to the runtimes that read it, and to no others, on any store. */
export class Relay {
  /** Only on a store with no messenger of its own. */
  readonly mailboxes: Mailboxes | undefined;
  readonly #host: RelayHost;
  readonly #messenger: Messenger;
  readonly #readers = new Map<string, Set<RemoteText>>();
  readonly #early = new Map<string, Relayed[]>();

  constructor(host: RelayHost) {
    this.#host = host;
    if (host.store.messenger) this.#messenger = host.store.messenger;
    else this.#messenger = this.mailboxes = new Mailboxes(host);
    this.#messenger.listen((message) => this.#receive(message as Relayed | TextRequest));
  }

  /** What is stored after the result has settled cannot overtake the message. */
  send(to: string, message: Relayed | TextRequest): Promise<void> | undefined {
    return to === this.#host.owner ? undefined : this.#messenger.send(to, message);
  }

  /** With `hasText`, the reader may hold text from an earlier connection. */
  hear(id: string, hasText: boolean, onEvent: (placed: Placed) => void): RemoteText {
    const readers = this.#readers.get(id) ?? new Set();
    const reader: RemoteText = new RemoteText(hasText, {
      onEvent,
      ask: (owner) => void this.send(owner, { type: "live.requested", id, reader: this.#host.owner }),
      stop: () => void (readers.delete(reader) && readers.size === 0 && this.#readers.delete(id)),
    });
    this.#readers.set(id, readers.add(reader));
    for (const relayed of this.#early.get(id)?.splice(0) ?? []) reader.receive(relayed);
    return reader;
  }

  #receive(message: Relayed | TextRequest): void {
    const { id } = message;
    if (message.type === "live.requested") return this.#addReader(message);
    const readers = this.#readers.get(id);
    for (const reader of readers ?? []) reader.receive(message);
    if (readers) return;
    if (!this.#early.has(id)) {
      this.#early.set(id, []);
      setTimeout(() => this.#early.delete(id), EARLY_MS).unref();
    }
    this.#early.get(id)?.push(message);
  }

  /** A reader can learn of a claim before its owner does. A visit waits for the one that makes the claim. */
  #addReader({ id, reader }: TextRequest): void {
    const host = this.#host;
    const add = async (): Promise<void> => host.actorOf(id)?.context.addReader(reader);
    (host.actorOf(id) ? add() : host.journals.visit(id, add)).catch(() => {});
  }
}

interface RemoteTextLink {
  onEvent(placed: Placed): void;
  ask(owner: string): void;
  stop(): void;
}

/** One reader's live events from a run that is elsewhere. Its text has no gap and no repeat, whatever is lost on the way. */
export class RemoteText {
  readonly #link: RemoteTextLink;
  #hasText: boolean;
  /** Which text it is being told, and how much of that it has had. */
  #text = { epoch: 0, resets: 0, length: 0 };
  #reasoning = { epoch: 0, reasonings: 0, length: 0 };
  /** It may hold the start of this reply's reasoning, from an earlier connection. */
  #hasOldReasoning: boolean;
  #asked: { readonly owner: string; readonly epoch: number } | undefined;
  #hasGap = false;

  constructor(hasText: boolean, link: RemoteTextLink) {
    this.#hasText = this.#hasOldReasoning = hasText;
    this.#link = link;
  }

  /** Hears where the run stands now. Each new owner is asked once. */
  follow({ standing: { owner, epoch } }: RunState): void {
    if (owner === undefined || epoch === this.#asked?.epoch) return;
    this.#asked = { owner, epoch };
    this.#link.ask(owner);
  }

  receive({ position, event, epoch, resets, offset, reasoned, reasonings }: Relayed): void {
    // A former owner may not know yet that it has lost the run.
    if (epoch < this.#text.epoch) return;
    if (epoch !== this.#reasoning.epoch || reasonings !== this.#reasoning.reasonings)
      this.#reasoning = { epoch, reasonings, length: 0 };
    if (event.type === "reasoning.delta") return this.#hearReasoning(position, event.text, reasoned);
    if (event.type !== "text.delta" && event.type !== "text.reset") return this.#link.onEvent({ position, event });
    if (epoch !== this.#text.epoch || resets !== this.#text.resets) {
      this.#text = { epoch, resets, length: 0 };
      if (this.#hasText) this.#link.onEvent({ position, event: { type: "text.reset" } });
      this.#hasText = this.#hasGap = false;
    }
    if (event.type === "text.reset") return;
    if (offset > this.#text.length || reasoned > this.#reasoning.length) return this.#askAgain();
    const text = event.text.slice(this.#text.length - offset);
    if (text === "") return;
    this.#text.length += text.length;
    this.#hasText = true;
    this.#hasGap = false;
    this.#link.onEvent({ position, event: { type: "text.delta", text } });
  }

  stop(): void {
    this.#link.stop();
  }

  #hearReasoning(position: number, delta: string, offset: number): void {
    if (offset > this.#reasoning.length) return this.#askAgain();
    const text = delta.slice(this.#reasoning.length - offset);
    if (text === "") return;
    if (this.#hasOldReasoning) this.#link.onEvent({ position, event: { type: "reasoning.reset" } });
    this.#hasOldReasoning = this.#hasGap = false;
    this.#reasoning.length += text.length;
    this.#link.onEvent({ position, event: { type: "reasoning.delta", text } });
  }

  #askAgain(): void {
    if (!this.#hasGap && this.#asked) this.#link.ask(this.#asked.owner);
    this.#hasGap = true;
  }
}
