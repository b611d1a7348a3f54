import type { LogAddress, Whose } from "../../../actors/index.ts";
import { withoutUndefined } from "../../base/validate.ts";
import type { Collection, SearchRecord } from "../../search/collection.ts";
import type { Collections } from "../../search/collections.ts";
import { interleave, type Query } from "../../search/query.ts";
import {
  type Candidate,
  idOf,
  kindOf,
  type Memory,
  type MemoryKind,
  type MemoryWrite,
  type Provenance,
} from "./memory.ts";
import type { MemoryConfig } from "./options.ts";

/** A memory to keep, and the ids of those that it corrects. */
export interface MemoryChange {
  readonly memory: Candidate;
  readonly replaces: readonly string[];
}

interface MemorySearch {
  readonly limit?: number | undefined;
  readonly byWordsOnly?: boolean;
  readonly signal?: AbortSignal;
}

type Data = Omit<Memory, "id" | "text">;

/** Memories and learnings share a collection, so that one search ranks them together. */
const COLLECTION_OF = { profile: "profile", memory: "notes", learning: "notes", culture: "culture" } as const;

type CollectionName = (typeof COLLECTION_OF)[MemoryKind];

/** The profile is in every prompt, so it is limited to this many of its newest fields. */
const MAX_PROFILE_FIELDS = 30;
/** What a memory takes in a prompt beside its text: its date and its quotes. */
const LINE_CHARS = 22;

/** All that one agent remembers for one user, with what its users in that tenant share. It cannot reach another user's. */
export class MemoryBank {
  readonly #collections: Collections;
  readonly #agent: string;
  readonly #config: MemoryConfig;
  readonly #tenantId: string | undefined;
  readonly #userId: string | undefined;

  constructor(collections: Collections, agent: string, config: MemoryConfig, { tenantId, userId }: Whose) {
    this.#collections = collections;
    this.#agent = agent;
    this.#config = config;
    this.#tenantId = tenantId;
    this.#userId = userId;
  }

  has(kind: MemoryKind): boolean {
    return this.#config.kinds.includes(kind) && (kind === "culture" || this.#userId !== undefined);
  }

  async get(id: string): Promise<Memory | undefined> {
    const kind = kindOf(id);
    const record = kind && (await this.#collection(COLLECTION_OF[kind])?.get(id));
    return record && toMemory(record);
  }

  /** The user's own, or with no user the shared ones. Kinds that have been switched off since are among them. */
  async list(): Promise<Memory[]> {
    const names: CollectionName[] = this.#userId === undefined ? ["culture"] : ["profile", "notes"];
    const lists = await Promise.all(names.map((name) => this.#collection(name)?.all() ?? []));
    return lists.flat().map(toMemory);
  }

  async profile(): Promise<Memory[]> {
    const records = this.has("profile") ? await this.#collection("profile")?.all() : undefined;
    const oldestFirst = (records ?? []).map(toMemory).sort((a, b) => a.at.localeCompare(b.at));
    return oldestFirst.slice(-MAX_PROFILE_FIELDS);
  }

  /** As many as fit in `maxChars`: learnings, then other memories, then culture, the newest of each first. */
  async newestWithin(maxChars: number): Promise<{ memories: Memory[]; isAll: boolean }> {
    const memories: Memory[] = [];
    let room = maxChars;
    for (const kind of (["learning", "memory", "culture"] as const).filter((each) => this.has(each))) {
      for (const record of (await this.#collection(COLLECTION_OF[kind])?.newest(kind)) ?? []) {
        room -= record.text.length + LINE_CHARS;
        if (room < 0) return { memories, isAll: false };
        memories.push(toMemory(record));
      }
    }
    return { memories, isAll: true };
  }

  /** Best first, from the user's memories and learnings and the agent's culture. */
  async search(query: Query, options: MemorySearch): Promise<Memory[]> {
    const { topK, kinds } = this.#config;
    const { limit = topK, signal, byWordsOnly } = options;
    const embedder = byWordsOnly ? undefined : this.#config.embedder;
    const names = new Set(kinds.flatMap((kind) => (kind === "profile" ? [] : COLLECTION_OF[kind])));
    const lists = await Promise.all(
      Array.from(names, (name) => this.#collection(name)?.search(query, { limit, embedder, signal }) ?? []),
    );
    return interleave(lists)
      .filter(({ data }) => this.has(data.kind))
      .slice(0, limit)
      .map(toMemory);
  }

  /** Follow-ups may finish in any order, so what was said later is never overwritten by what was said before it. */
  async keep({ memory: { text, ...memory }, replaces }: MemoryChange, from: Provenance): Promise<MemoryWrite[]> {
    const id = idOf({ text, ...memory });
    const name = COLLECTION_OF[memory.kind];
    const others = replaces.filter((other) => other !== id);
    const isNewer = (record: { at: string } | undefined): boolean => record !== undefined && record.at > from.at;
    const replaced = await Promise.all(others.map((other) => this.get(other)));
    if (replaced.some(isNewer)) return [];

    let writes: MemoryWrite[] = [];
    await this.#collection(name)?.change(
      (latest) => {
        const old = latest.get(id);
        writes = [];
        if (isNewer(old?.data)) return {};
        const gone = others.filter((other) => latest.get(other));
        const action = !old ? "added" : name === "profile" && old.text !== text ? "replaced" : "merged";
        writes = [this.#writeOf(action, id), ...gone.map((other) => this.#writeOf("deleted", other))];
        return { put: [{ id, text, data: { ...memory, ...from } }], delete: gone };
      },
      // The profile is never searched.
      { embedder: name === "profile" ? undefined : this.#config.embedder },
    );
    // A field of the profile can correct a note, and a note a field.
    const elsewhere = replaced.flatMap((old) => (old && COLLECTION_OF[old.kind] !== name ? old.id : []));
    return [...writes, ...(await this.erase(elsewhere))];
  }

  /** Leaves no trace of them in the store's log or the index. */
  async erase(ids: readonly string[]): Promise<MemoryWrite[]> {
    const names = new Set(ids.flatMap((id) => kindOf(id) ?? []).map((kind) => COLLECTION_OF[kind]));
    const erased = await Promise.all(
      Array.from(names, (name) => this.#collection(name)?.erase(({ id }) => ids.includes(id)) ?? []),
    );
    return erased.flat().map(({ id }) => this.#writeOf("deleted", id));
  }

  #collection(name: CollectionName): Collection<Data> | undefined {
    const address = addressOf(this.#agent, { tenantId: this.#tenantId, userId: this.#userId }, name);
    return address && this.#collections.of(address);
  }

  #writeOf(action: MemoryWrite["action"], memoryId: string): MemoryWrite {
    const kind = kindOf(memoryId) as MemoryKind;
    const whose = { tenantId: this.#tenantId, userId: kind === "culture" ? undefined : this.#userId };
    return { action, kind, memoryId, agent: this.#agent, ...withoutUndefined(whose) };
  }
}

/** The logs that one user's bank reads. */
export function bankAddresses(agent: string, whose: Whose): LogAddress[] {
  return [...new Set(Object.values(COLLECTION_OF))].flatMap((name) => addressOf(agent, whose, name) ?? []);
}

function addressOf(agent: string, { tenantId, userId }: Whose, name: CollectionName): LogAddress | undefined {
  const address = { kind: "memory", tenantId, userId: undefined, key: [agent, name] } as const;
  if (name === "culture") return address;
  return userId === undefined ? undefined : { ...address, userId };
}

function toMemory({ id, text, data }: SearchRecord<Data>): Memory {
  return { id, text, ...withoutUndefined(data) };
}
