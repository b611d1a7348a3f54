import type { Head } from "../../../actors/index.ts";
import { BEFORE, PARTS, REPLACES } from "./label.ts";
import { apiCode, type Link } from "./link.ts";
import type { StoredMessage } from "./messages.ts";

/**
 * Erases what an append has replaced. A message that is rolled up or purged is only marked as gone, and its bytes stay
 * in the server's files. One that is deleted by itself is overwritten.
 */
export class Eraser {
  readonly #link: Link;
  /** By the append that replaced them. Its writer and the indexer both come to erase. */
  readonly #underWay = new Map<Head, Promise<void>>();

  constructor(link: Link) {
    this.#link = link;
  }

  /** Erases all of a journal that came before the append `seq`. Anyone may do it again, or at the same time. */
  eraseBefore(seq: Head): Promise<void> {
    const erasing = this.#underWay.get(seq) ?? this.#erase(seq).finally(() => this.#underWay.delete(seq));
    this.#underWay.set(seq, erasing);
    return erasing;
  }

  async #erase(seq: Head): Promise<void> {
    const append = await this.#get(seq);
    // It has been replaced and erased in its turn, after all that came before it.
    if (!append) return;
    const earlier: Head[] = [];
    for (let message = await this.#before(append); message; message = await this.#before(message))
      earlier.push(message.seq);
    await this.#eraseParts(append);
    // Oldest first, so that what is left can always be found from the end.
    for (const one of earlier.reverse()) await this.#delete(one);
  }

  /** By subject, since no message lists the parts of an append that was refused. */
  async #eraseParts(append: StoredMessage): Promise<void> {
    const link = this.#link;
    const { prefix, journals } = link.layout;
    const subject = `${prefix}.part.${append.subject.split(".").at(-1)}`;
    if (!(await link.get(journals, { last_by_subj: subject }))) return;
    const end = append.header.has(PARTS) ? (append.json<number[]>()[0] as number) : append.seq;
    for (let seq = 1; ; seq++) {
      const part = await link.get(journals, { seq, next_by_subj: subject });
      if (!part || part.seq >= end) return;
      seq = part.seq;
      await this.#delete(seq);
    }
  }

  async #before({ header }: StoredMessage): Promise<StoredMessage | undefined> {
    const seq = Number(header.get(BEFORE) ?? header.get(REPLACES));
    return seq > 0 ? this.#get(seq) : undefined;
  }

  #get(seq: Head): Promise<StoredMessage | undefined> {
    return this.#link.get(this.#link.layout.journals, { seq });
  }

  async #delete(seq: Head): Promise<void> {
    const link = this.#link;
    await link
      .persist(() => link.delete(link.layout.journals, seq, true))
      .catch(async (error) => {
        // Servers have several codes for a message that someone else has just deleted.
        if (apiCode(error) === undefined || (await this.#get(seq))) throw error;
      });
  }
}
