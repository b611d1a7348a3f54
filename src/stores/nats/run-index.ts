import {
  type Created,
  type Head,
  type IdPage,
  MAX_READ_BYTES,
  type RunQuery,
  type Summary,
} from "../../../actors/index.ts";
import { unless } from "../../../machines/error.ts";
import { filterFor } from "../indexing.ts";
import { toIdPage } from "../sql-queries.ts";
import { tokenOf } from "./connect.ts";
import type { Journals } from "./journals.ts";
import type { Label } from "./label.ts";
import type { Link } from "./link.ts";
import type { StoredMessage } from "./messages.ts";
import { readRange, tryRange } from "./range.ts";

interface Hint {
  readonly id: string;
  readonly since: Head;
  readonly owner?: string | undefined;
}

/** The list of all journals of a kind. Most others are named by status. */
const EVERY = "all";
/** The list of the roots that need a person. */
const WAITING = "waiting";
/** The most hints that are read at once. */
const MAX_WINDOW = 4000;
/** How many runs a migration lists at once. */
const OLDER_AT_ONCE = 500;

function userToken(userId: string | null | undefined): string {
  return typeof userId === "string" ? tokenOf(userId) : "none";
}

/** A summary from 0.1.0 does not say. */
function mayWait({ summary }: Label): boolean {
  return summary.isWaiting ?? (summary.createdAt === undefined && !summary.ended);
}

function tenantList(tenantId: string): string {
  return `tenant-${tokenOf(tenantId)}`;
}

/** The short lists that a run is in from its start, the shorter first: its origin's forks, and its session's runs. */
function shortLists({ forkOf, sessionId }: Pick<Summary, "forkOf" | "sessionId">): string[] {
  const lists = [forkOf && `forks-${tokenOf(forkOf)}`, sessionId && `session-${tokenOf(sessionId)}`];
  return lists.filter((list): list is string => Boolean(list));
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

  /** Lists a journal that has just begun. */
  async addNew(label: Label): Promise<void> {
    const { tenantId } = label.summary;
    const lists = [EVERY, tenantId && tenantList(tenantId), ...shortLists(label.summary)];
    await Promise.all(lists.map((list) => list && this.#add(label, list)));
  }

  /** Lists a run under its status, and among those that wait if it does. Gives the first hint's sequence number. */
  async addStatus(label: Label, status: string): Promise<number> {
    const [hint] = await Promise.all([this.#add(label, status), mayWait(label) && this.#add(label, WAITING)]);
    return hint;
  }

  /** Lists the runs of 0.1.0 under their sessions and origins, which only their journals name, and those that may be waiting. */
  async addOlder(): Promise<void> {
    const listsOf = async (id: string): Promise<string[]> => {
      const page = await this.#journals.read<Created>(id, 0, MAX_READ_BYTES).catch(unless("UNREADABLE_RUN"));
      const created = page?.entries[0];
      return shortLists({ forkOf: created?.forkOf?.id, sessionId: created?.sessionId });
    };
    let cursor: string | undefined;
    do {
      const page = await this.list({ order: "oldest", limit: OLDER_AT_ONCE, cursor });
      const labels = await Promise.all(page.ids.map((id) => this.#journals.labelOf(id)));
      for (const label of labels) {
        if (!label || label.summary.createdAt !== undefined) continue;
        for (const list of await listsOf(label.id)) await this.#add(label, list);
        if (mayWait(label)) await this.#add(label, WAITING);
      }
      cursor = page.cursor;
    } while (cursor !== undefined);
  }

  /** Gives the hint's sequence number. */
  #add({ id, since, summary }: Label, list: string): Promise<number> {
    const subject = this.#subjectOf(summary.kind, list, tokenOf(summary.agent), userToken(summary.userId));
    return this.#link.publish(subject, { id, since, owner: summary.owner } satisfies Hint, `${list}:${since}`);
  }

  async list(query: RunQuery): Promise<IdPage> {
    const { kind = "run", status, agent, tenantId, userId, limit } = query;
    const [short] = shortLists(query);
    const changing = short ? undefined : query.waiting ? WAITING : status;
    const filter = this.#subjectOf(
      kind,
      short || changing || (tenantId ? tenantList(tenantId) : EVERY),
      agent === undefined ? "*" : tokenOf(agent),
      userId === undefined ? "*" : userToken(userId),
    );
    const isKept = filterFor(query);
    const found = new Map<string, number>();
    const oldest = new Map<string, number>();
    for await (const hints of this.#windows(filter, query)) {
      for (let least = 1; hints.length > 0 && found.size <= limit; least *= 2) {
        const some = hints.splice(0, Math.max(limit + 1 - found.size, least));
        const labels = await Promise.all(some.map((hint) => this.#labelFor(hint, kind, !!changing)));
        for (const [index, { seq }] of some.entries()) {
          const label = labels[index];
          if (!label || !isKept(label.summary)) continue;
          if (!found.has(label.id)) found.set(label.id, seq);
          // A log gets another hint each time it is replaced. The oldest stays, since no other listing can have passed it by.
          const other = oldest.get(label.id) ?? seq;
          if (kind !== "run" && other !== seq) this.#link.discard(this.#link.layout.index, Math.max(seq, other));
          oldest.set(label.id, Math.min(seq, other));
        }
      }
      if (found.size > limit) break;
    }
    return toIdPage([...found], limit);
  }

  /** The runs in one status that an owner still has. Hints of unfinished runs are few, since each goes when its run moves on. */
  async ownedBy(owner: string, status: string): Promise<Label[]> {
    const stream = this.#link.layout.index;
    const end = (await this.#link.stateOf(stream)).last_seq + 1;
    const filter = this.#subjectOf("run", status, "*", "*");
    const messages = end === 1 ? [] : await readRange(this.#link, { stream, filter, start: 1, end });
    const hints = messages.map((message) => message.json<Hint>()).filter((hint) => hint.owner === owner);
    const labels = await Promise.all(hints.map(({ id }) => this.#journals.labelOf(id)));
    return labels.filter((label): label is Label => label?.summary.owner === owner);
  }

  /** Hints in the query's order. A stream is only read forwards, so they come in ever wider windows, ever further along. */
  async *#windows(filter: string, { order, limit, cursor }: RunQuery): AsyncGenerator<StoredMessage[]> {
    const link = this.#link;
    const stream = link.layout.index;
    const state = await link.stateOf(stream);
    const isForwards = order === "oldest";
    // What is yet to be read: from `low`, and before `high`.
    let low = Math.max(state.first_seq, 1, isForwards ? Number(cursor ?? 0) + 1 : 0);
    let high = Math.min(state.last_seq + 1, isForwards || cursor === undefined ? Infinity : Number(cursor));
    for (let width = (limit + 1) * 4; low < high; ) {
      const [start, end] = isForwards ? [low, Math.min(low + width, high)] : [Math.max(high - width, low), high];
      const hints = await link.persist(() => tryRange(link, { stream, filter, start, end }, MAX_WINDOW));
      width = hints ? width * 8 : Math.ceil(width / 4);
      if (!hints) continue;
      yield isForwards ? hints : hints.reverse();
      [low, high] = isForwards ? [end, high] : [low, start];
    }
  }

  /** The label of a hint's journal, if the hint holds. One that `isChanging` holds for only one summary. */
  async #labelFor(hint: StoredMessage, kind: string, isChanging: boolean): Promise<Label | undefined> {
    const { id, since } = hint.json<Hint>();
    const label = await this.#journals.labelOf(id);
    if (label?.summary.kind === kind && (!isChanging || label.since === since)) return label;
    this.#link.discard(this.#link.layout.index, hint.seq);
    return undefined;
  }

  #subjectOf(...tokens: string[]): string {
    return `${this.#link.layout.prefix}.index.${tokens.join(".")}`;
  }
}
