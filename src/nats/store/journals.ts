import { LRUCache } from "lru-cache";
import { headers, type MsgHdrs, type StoredMsg } from "nats";
import type { Head, Page, Summary, Written } from "../../../actors/journal/store.ts";
import { messageOf, TroupeError } from "../../../machines/error.ts";
import { fromText, toText } from "../../stores/entries-text.ts";
import { tokenOf } from "../connect.ts";
import { apiCode, type Link, staleAnswer } from "./link.ts";
import { readRange } from "./range.ts";

/** Names the append, and begins with its writer. */
export const APPEND = "Troupe-Append";
/** The sequence number of the append before, unless this one replaces all others. */
const BEFORE = "Troupe-Before";
/** The journal's id and summary, as base64 of JSON. */
const LABEL = "Troupe-Label";
/** The sequence number of the append that brought that summary, unless it is this one. */
const SINCE = "Troupe-Since";
/** How many messages of their own hold the entries, when they are too large for this one. */
const PARTS = "Troupe-Parts";

const WRONG_LAST_SEQUENCE = 10071;
/** What a message must leave free for its headers. */
const HEADER_ROOM = 16 * 1024;
const MAX_LABELS_KEPT = 10_000;
/** So many appends are asked for one by one. For a longer journal it pays to set up a consumer. */
const SHORT_READ = 12;

type Stored = Pick<StoredMsg, "seq" | "header" | "string" | "json">;

/** What a journal's latest summary says, and since which append. */
export interface Label {
  readonly id: string;
  readonly summary: Summary;
  readonly since: Head;
}

export function labelOf(header: MsgHdrs, seq: Head): Label {
  const [id, summary] = JSON.parse(Buffer.from(header.get(LABEL), "base64").toString());
  return { id, summary, since: Number(header.get(SINCE) || seq) };
}

/** Whether the append changed its journal's summary, and whether it began the journal. */
export function changeOf(header: MsgHdrs): "began" | "changed" | undefined {
  // One that replaces the journal may have erased its beginning before that was indexed.
  if (!header.has(BEFORE)) return "began";
  return header.has(SINCE) ? undefined : header.get(BEFORE) === "0" ? "began" : "changed";
}

/**
 * Journals in one stream. Each append points to the one before and repeats the summary, so a journal is read from
 * its end by sequence number, at a cost that does not depend on what else the stream holds.
 */
export class Journals {
  readonly #link: Link;
  /** By id, the label headers for the append that follows `head`. */
  readonly #labels = new LRUCache<string, { head: Head; label: string; since: string }>({ max: MAX_LABELS_KEPT });
  #appends = 0;

  constructor(link: Link) {
    this.#link = link;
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
    const kept = summary
      ? { label: Buffer.from(JSON.stringify([id, summary])).toString("base64"), since: "" }
      : await this.#labelAt(id, head);
    if (!kept) return undefined;

    const header = headers();
    header.set(APPEND, name);
    header.set(LABEL, kept.label);
    if (kept.since) header.set(SINCE, kept.since);
    if (replaces && head > 0) header.set("Nats-Rollup", "sub");
    else header.set(BEFORE, String(head));
    let body = Buffer.from(toText(entries));
    const room = (link.nats.info?.max_payload ?? 2 ** 20) - HEADER_ROOM;
    if (body.length > room) {
      header.set(PARTS, "true");
      body = Buffer.from(JSON.stringify(await this.#storeParts(token, name, body, room)));
    }

    const next = await link.persist(async (isRepeat) => {
      try {
        return (
          await link.client.publish(`${link.layout.prefix}.journal.${token}`, body, {
            headers: header,
            expect: { lastSubjectSequence: head },
          })
        ).seq;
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
    this.#labels.set(id, { head: next, label: kept.label, since: kept.since || String(next) });
    if (replaces) await this.#eraseParts(token, header.has(PARTS) ? JSON.parse(body.toString())[0] : next);
    return next;
  }

  async read<Item extends Written>(id: string, head: Head): Promise<Page<Item>> {
    const messages = await this.#messagesAfter(id, head);
    const entries: Item[][] = [];
    for (const message of messages)
      entries.push(
        fromText<Item>(id, message.header.has(PARTS) ? await this.#readParts(id, message) : message.string()),
      );
    return { entries: entries.flat(), head: messages.at(-1)?.seq ?? head };
  }

  async labelOf(id: string): Promise<Label | undefined> {
    const last = await this.#last(id);
    return last && labelOf(last.header, last.seq);
  }

  #last(id: string): Promise<StoredMsg | undefined> {
    return this.#link.get(this.#link.layout.journals, { last_by_subj: this.#subjectOf(id) });
  }

  async #messagesAfter(id: string, head: Head): Promise<Stored[]> {
    const last = await this.#last(id);
    const messages: Stored[] = [];
    let fetched: Map<Head, Stored> | undefined;
    for (let message: Stored | undefined = last; message && message.seq > head; ) {
      messages.push(message);
      const seq = Number(message.header.get(BEFORE));
      if (seq <= head) break;
      if (messages.length === SHORT_READ) fetched = await this.#fetch(id, head, seq);
      message = fetched?.get(seq) ?? (await this.#link.get(this.#link.layout.journals, { seq }));
      if (message) continue;
      // Unless the journal has been replaced meanwhile.
      if ((await this.#last(id))?.seq === last?.seq) throw damaged(id, seq);
      return this.#messagesAfter(id, head);
    }
    if (last) this.#keepLabel(id, last);
    return messages.reverse();
  }

  /** Only a short cut. A consumer may be on a server that is behind, so what it lacks is still asked of the leader. */
  async #fetch(id: string, after: Head, last: Head): Promise<Map<Head, Stored>> {
    const link = this.#link;
    const range = { stream: link.layout.journals, filter: this.#subjectOf(id), start: after + 1, end: last + 1 };
    const messages = await readRange(link, range).catch((error) => {
      link.log.debug({ runId: id, error: messageOf(error) }, "cannot read a journal in bulk");
    });
    const fetched = new Map<Head, Stored>();
    for (const message of messages ?? []) {
      const { seq, headers: header } = message;
      if (header) fetched.set(seq, { seq, header, string: () => message.string(), json: () => message.json() });
    }
    return fetched;
  }

  #subjectOf(id: string): string {
    return `${this.#link.layout.prefix}.journal.${tokenOf(id)}`;
  }

  async #labelAt(id: string, head: Head): Promise<{ label: string; since: string } | undefined> {
    if (this.#labels.get(id)?.head !== head) {
      const last = await this.#last(id);
      if (last) this.#keepLabel(id, last);
    }
    const kept = this.#labels.get(id);
    return kept?.head === head ? kept : undefined;
  }

  #keepLabel(id: string, { seq, header }: Stored): void {
    if (seq > (this.#labels.get(id)?.head ?? 0))
      this.#labels.set(id, { head: seq, label: header.get(LABEL), since: header.get(SINCE) || String(seq) });
  }

  /** The parts count only once the append that lists them is stored. */
  async #storeParts(token: string, name: string, body: Buffer, room: number): Promise<number[]> {
    const { client, layout } = this.#link;
    const parts: number[] = [];
    for (let start = 0; start < body.length; start += room) {
      const publish = (): Promise<{ seq: number }> =>
        client.publish(`${layout.prefix}.part.${token}`, body.subarray(start, start + room), {
          msgID: `${name}:${start}`,
        });
      parts.push((await this.#link.persist(publish)).seq);
    }
    return parts;
  }

  async #readParts(id: string, message: Stored): Promise<string> {
    const parts: Uint8Array[] = [];
    for (const seq of message.json<number[]>()) {
      const part = await this.#link.get(this.#link.layout.journals, { seq });
      if (!part) throw damaged(id, seq);
      parts.push(part.data);
    }
    return Buffer.concat(parts).toString();
  }

  async #eraseParts(token: string, before: number): Promise<void> {
    const link = this.#link;
    const filter = `${link.layout.prefix}.part.${token}`;
    if (!(await link.get(link.layout.journals, { last_by_subj: filter }))) return;
    await link.persist(() => link.manager.streams.purge(link.layout.journals, { filter, seq: before }));
  }
}

function damaged(id: string, seq: number): TroupeError {
  return new TroupeError(
    "UNREADABLE_RUN",
    `Run "${id}" is damaged: message ${seq} of its journal is no longer in the stream.`,
  );
}
