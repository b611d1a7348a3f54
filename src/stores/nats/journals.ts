import { LRUCache } from "lru-cache";
import type { Head, Page, Summary, Written } from "../../../actors/index.ts";
import { messageOf, TroupeError } from "../../../machines/error.ts";
import { fromText, toText } from "../entries-text.ts";
import { tokenOf } from "./connect.ts";
import type { Eraser } from "./eraser.ts";
import { APPEND, BEFORE, LABEL, type Label, labelOf, PARTS, REPLACES, SINCE, toLabelHeader } from "./label.ts";
import { apiCode, identified, type Link, staleAnswer } from "./link.ts";
import { Header, type StoredMessage } from "./messages.ts";
import { tryRange } from "./range.ts";

const EXPECTED = "Nats-Expected-Last-Subject-Sequence";
const WRONG_LAST_SEQUENCE = 10071;
/** What a message must leave free for its headers. */
const HEADER_ROOM = 32 * 1024;
const MAX_LABELS_KEPT = 10_000;
/** So many appends are asked for one by one. For a longer journal it pays to set up a consumer. */
const SHORT_READ = 12;

/** The label headers for the append that follows `head`, and the owner that the label names. */
interface KeptLabel {
  readonly head: Head;
  readonly label: string;
  readonly since?: Head;
  readonly owner: string | undefined;
}

/**
 * Journals in one stream. Each append points to the one before and repeats the summary, so a journal is read from
 * its end by sequence number, at a cost that does not depend on what else the stream holds.
 */
export class Journals {
  readonly #link: Link;
  readonly #eraser: Eraser;
  readonly #labels = new LRUCache<string, KeptLabel>({ max: MAX_LABELS_KEPT });
  #appends = 0;

  constructor(link: Link, eraser: Eraser) {
    this.#link = link;
    this.#eraser = eraser;
  }

  async append(
    id: string,
    head: Head,
    entries: readonly Written[],
    summary: Summary | undefined,
    replaces: boolean,
  ): Promise<Head | undefined> {
    const link = this.#link;
    const token = tokenOf(id);
    const name = `${link.owner}-${++this.#appends}`;
    const kept: Omit<KeptLabel, "head"> | undefined = summary
      ? { label: toLabelHeader(id, summary), owner: summary.owner }
      : await this.#labelAt(id, head);
    if (!kept) return undefined;

    const isReplacing = replaces && head > 0;
    const whole = Buffer.from(toText(entries));
    const isInParts = whole.length > this.#room;
    const body = isInParts ? Buffer.from(JSON.stringify(await this.#storeParts(token, name, whole))) : whole;
    const header = Header.of({
      [APPEND]: name,
      [LABEL]: kept.label,
      [EXPECTED]: head,
      [SINCE]: kept.since,
      [BEFORE]: isReplacing ? undefined : head,
      [REPLACES]: isReplacing ? head : undefined,
      [PARTS]: isInParts ? "true" : undefined,
    });

    const next = await link.persist(async (isRepeat) => {
      try {
        return await link.send(`${link.layout.prefix}.journal.${token}`, body, header);
      } catch (error) {
        if (apiCode(error) !== WRONG_LAST_SEQUENCE) throw error;
        // A conflict with nothing to show for it would pass for a journal that has vanished.
        if (((await this.#last(id))?.seq ?? 0) === head) throw staleAnswer();
        if (!isRepeat) return undefined;
        // The try that went unanswered may be the very thing that this one conflicts with.
        const later = await this.#messagesAfter(id, head);
        if (later.length === 0) throw staleAnswer();
        return later.find((message) => message.header.get(APPEND) === name)?.seq;
      }
    });
    if (next === undefined) return undefined;
    this.#labels.set(id, { head: next, label: kept.label, since: kept.since ?? next, owner: kept.owner });
    // The indexer would do the same a little later, and does if this process dies first.
    if (isReplacing) await this.#eraser.eraseBefore(next);
    return next;
  }

  async read<Item extends Written>(id: string, head: Head, maxBytes = Number.POSITIVE_INFINITY): Promise<Page<Item>> {
    const messages = await this.#messagesAfter(id, head);
    // So far they are bytes outside the heap, and parts have not been fetched. The last part is taken to be half full.
    const bytesOf = (message: StoredMessage): number =>
      message.header.has(PARTS) ? (message.json<number[]>().length - 0.5) * this.#room : message.data.length;
    if (messages.reduce((sum, message) => sum + bytesOf(message), 0) > maxBytes)
      return { entries: [], head, isTooLarge: true };
    const entries: Item[][] = [];
    for (const message of messages) {
      const text = message.header.has(PARTS) ? await this.#readParts(message) : message.string();
      if (text !== undefined) entries.push(fromText<Item>(id, text));
      // Unless the journal has been replaced meanwhile.
      else if ((await this.#last(id))?.seq === messages.at(-1)?.seq)
        throw damaged(id, `a part of message ${message.seq}`);
      else return this.read(id, head);
    }
    return { entries: entries.flat(), head: messages.at(-1)?.seq ?? head };
  }

  /** The journal's owner, when this connection last read or wrote it. */
  ownerOf(id: string): string | undefined {
    return this.#labels.get(id)?.owner;
  }

  /** Whether the journal has a later summary. The worker that wrote that need not ask. */
  async hasMovedOn({ id, since }: Label): Promise<boolean> {
    return (this.#labels.get(id)?.since ?? 0) > since || ((await this.labelOf(id))?.since ?? 0) > since;
  }

  async labelOf(id: string): Promise<Label | undefined> {
    const last = await this.#last(id);
    return last && labelOf(last);
  }

  /** The most that one message can hold of an append. */
  get #room(): number {
    return (this.#link.nats.info?.max_payload ?? 2 ** 20) - HEADER_ROOM;
  }

  #last(id: string): Promise<StoredMessage | undefined> {
    return this.#link.get(this.#link.layout.journals, { last_by_subj: this.#subjectOf(id) });
  }

  async #messagesAfter(id: string, head: Head): Promise<StoredMessage[]> {
    const last = await this.#last(id);
    const messages: StoredMessage[] = [];
    let fetched: Map<Head, StoredMessage> | undefined;
    for (let message: StoredMessage | undefined = last; message && message.seq > head; ) {
      messages.push(message);
      const seq = Number(message.header.get(BEFORE) ?? 0);
      if (seq <= head) break;
      if (messages.length === SHORT_READ) fetched = await this.#fetch(id, head, seq);
      message = fetched?.get(seq) ?? (await this.#link.get(this.#link.layout.journals, { seq }));
      if (message) continue;
      // Unless the journal has been replaced meanwhile.
      if ((await this.#last(id))?.seq === last?.seq) throw damaged(id, `message ${seq}`);
      return this.#messagesAfter(id, head);
    }
    if (last) this.#keepLabel(id, last);
    return messages.reverse();
  }

  /** Only a short cut. A consumer may be on a server that is behind, so what it lacks is still asked of the leader. */
  async #fetch(id: string, after: Head, last: Head): Promise<Map<Head, StoredMessage>> {
    const link = this.#link;
    const range = { stream: link.layout.journals, filter: this.#subjectOf(id), start: after + 1, end: last + 1 };
    const messages = await tryRange(link, range).catch((error) => {
      link.log.debug({ runId: id, error: messageOf(error) }, "cannot read a journal in bulk");
    });
    return new Map(messages?.map((message) => [message.seq, message]));
  }

  #subjectOf(id: string): string {
    return `${this.#link.layout.prefix}.journal.${tokenOf(id)}`;
  }

  async #labelAt(id: string, head: Head): Promise<KeptLabel | undefined> {
    if (this.#labels.get(id)?.head !== head) {
      const last = await this.#last(id);
      if (last) this.#keepLabel(id, last);
    }
    const kept = this.#labels.get(id);
    return kept?.head === head ? kept : undefined;
  }

  #keepLabel(id: string, last: StoredMessage): void {
    if (last.seq <= (this.#labels.get(id)?.head ?? 0)) return;
    const { since, summary } = labelOf(last);
    this.#labels.set(id, { head: last.seq, label: last.header.get(LABEL) ?? "", since, owner: summary.owner });
  }

  /** The parts count only once the append that lists them is stored. */
  async #storeParts(token: string, name: string, body: Buffer): Promise<number[]> {
    const room = this.#room;
    const link = this.#link;
    const subject = `${link.layout.prefix}.part.${token}`;
    const parts: number[] = [];
    for (let start = 0; start < body.length; start += room) {
      const part = body.subarray(start, start + room);
      parts.push(await link.persist(() => link.send(subject, part, identified(`${name}:${start}`))));
    }
    return parts;
  }

  async #readParts(message: StoredMessage): Promise<string | undefined> {
    const parts: Uint8Array[] = [];
    for (const seq of message.json<number[]>()) {
      const part = await this.#link.get(this.#link.layout.journals, { seq });
      if (!part) return undefined;
      parts.push(part.data);
    }
    return Buffer.concat(parts).toString();
  }
}

function damaged(id: string, what: string): TroupeError {
  return new TroupeError(
    "UNREADABLE_RUN",
    `Run "${id}" is damaged: ${what} of its journal is no longer in the stream.`,
  );
}
