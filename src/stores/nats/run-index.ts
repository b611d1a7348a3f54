import type { Head, IdPage, RunQuery } from "../../../actors/index.ts";
import { tokenOf } from "./connect.ts";
import type { Label } from "./headers.ts";
import type { Journals } from "./journals.ts";
import type { Link } from "./link.ts";
import { readRange } from "./range.ts";

interface Hint {
  readonly id: string;
  readonly since: Head;
  readonly owner?: string | undefined;
}

/** The list of all journals of a kind. The others are named by status. */
const EVERY = "all";
/** The most hints that are read at once. */
const MAX_WINDOW = 4000;

function userToken(userId: string | null | undefined): string {
  return typeof userId === "string" ? tokenOf(userId) : "none";
}

/**
 * Lists of journals, as a stream of hints. Workers add hints in any order and more than once, so each is checked
 * against its journal before it is believed.
 */
export class RunIndex {
  readonly #link: Link;
  readonly #journals: Journals;

  constructor(link: Link, journals: Journals) {
    this.#link = link;
    this.#journals = journals;
  }

  /** Gives the hint's sequence number. */
  add({ id, since, summary }: Label, list: string = EVERY): Promise<number> {
    const subject = this.#subjectOf(summary.kind, list, tokenOf(summary.agent), userToken(summary.userId));
    return this.#link.publish(subject, { id, since, owner: summary.owner } satisfies Hint, `${list}:${since}`);
  }

  /** A hint that stays behind misleads nobody, so a failure does not matter. */
  async remove(hint: number): Promise<void> {
    await this.#link.manager.streams.deleteMessage(this.#link.layout.index, hint, false).catch(() => {});
  }

  /** A stream can only be read forwards, so this reads windows of it, further and further back. */
  async list({ kind = "run", status, agent, userId, limit, cursor }: RunQuery): Promise<IdPage> {
    const link = this.#link;
    const filter = this.#subjectOf(
      kind,
      status ?? EVERY,
      agent === undefined ? "*" : tokenOf(agent),
      userId === undefined ? "*" : userToken(userId),
    );
    const { state } = await link.persist(() => link.manager.streams.info(link.layout.index));
    const found = new Map<string, number>();
    const oldest = new Map<string, number>();
    let end = Math.min(Number(cursor ?? Number.POSITIVE_INFINITY), state.last_seq + 1);

    for (let width = (limit + 1) * 4; end > Math.max(state.first_seq, 1) && found.size <= limit; ) {
      const start = Math.max(end - width, 1);
      const hints = await link.persist(() => this.#window(filter, start, end));
      if (!hints) {
        width = Math.ceil(width / 4);
        continue;
      }
      while (hints.length > 0 && found.size <= limit) {
        const some = hints.splice(found.size - limit - 1).reverse();
        const held = await Promise.all(some.map(([seq, hint]) => this.#holds(seq, hint, kind, status !== undefined)));
        for (const [index, [seq, { id }]] of some.entries()) {
          if (!held[index]) continue;
          if (!found.has(id)) found.set(id, seq);
          // A log gets another hint each time it is replaced. The oldest stays, since no other listing can have passed it by.
          if (kind !== "run" && oldest.has(id)) void this.remove(oldest.get(id) as number);
          oldest.set(id, seq);
        }
      }
      end = start;
      width *= 8;
    }
    const page = [...found].slice(0, limit);
    return { ids: page.map(([id]) => id), cursor: found.size > limit ? String(page.at(-1)?.[1]) : undefined };
  }

  /** The runs in one status that an owner still has. Hints of unfinished runs are few, since each goes when its run moves on. */
  async ownedBy(owner: string, status: string): Promise<Label[]> {
    const link = this.#link;
    const filter = this.#subjectOf("run", status, "*", "*");
    const { state } = await link.persist(() => link.manager.streams.info(link.layout.index));
    const range = { stream: link.layout.index, filter, start: 1, end: state.last_seq + 1 };
    const hints = state.last_seq === 0 ? [] : ((await link.persist(() => readRange(link, range))) ?? []);
    const theirs = hints.map((message) => message.json<Hint>()).filter((hint) => hint.owner === owner);
    const labels = await Promise.all(theirs.map(({ id }) => this.#journals.labelOf(id)));
    return labels.filter((label): label is Label => label?.summary.owner === owner);
  }

  async #holds(seq: number, { id, since }: Hint, kind: string, byStatus: boolean): Promise<boolean> {
    const label = await this.#journals.labelOf(id);
    const holds = label?.summary.kind === kind && (!byStatus || label.since === since);
    if (!holds) void this.remove(seq);
    return holds;
  }

  /** The hints from `start` up to `end`, or nothing if they are too many. */
  async #window(filter: string, start: number, end: number): Promise<[number, Hint][] | undefined> {
    const messages = await readRange(this.#link, { stream: this.#link.layout.index, filter, start, end }, MAX_WINDOW);
    return messages?.map((message) => [message.seq, message.json()]);
  }

  #subjectOf(...tokens: string[]): string {
    return `${this.#link.layout.prefix}.index.${tokens.join(".")}`;
  }
}
