import type { Encoded } from "../../actors/index.ts";
import type { Vector } from "./embedder.ts";

export interface Put {
  readonly type: "record.put";
  readonly id: string;
  readonly text: string;
  readonly data: Encoded;
  /** At most one for each space, so that agents with different embedders do not undo each other's work. */
  readonly vectors: readonly Vector[];
}

export type RecordEntry = Put | { readonly type: "record.deleted"; readonly id: string };

/** About what a record takes in memory beside its contents. */
const RECORD_BYTES = 400;

export function floatsIn({ vectors }: Put, space: string): string | undefined {
  return vectors.find((vector) => vector.space === space)?.floats;
}

/** The fold of a collection's log. */
export class Records {
  /** Oldest first. */
  readonly byId = new Map<string, Put>();
  /** Set by an index, to collect the ids that it has yet to catch up with. */
  changed: Set<string> | undefined;
  /** How many entries of the log have been replaced or deleted. */
  obsolete = 0;
  /** An estimate of their size in memory, the index of their vectors included. */
  bytes = 0;
  readonly #embedded = new Map<string, number>();
  readonly #byPrefix = new Map<string, readonly Put[]>();

  apply(entry: RecordEntry): void {
    const old = this.byId.get(entry.id);
    if (old) {
      this.#count(old, -1);
      this.obsolete++;
    }
    if (entry.type === "record.put") {
      this.byId.set(entry.id, entry);
      this.#count(entry, 1);
    } else this.byId.delete(entry.id);
    this.changed?.add(entry.id);
    for (const prefix of this.#byPrefix.keys()) if (entry.id.startsWith(prefix)) this.#byPrefix.delete(prefix);
  }

  /** The records whose ids start with `prefix`, oldest first. The list is kept until one of them changes. */
  startingWith(prefix: string): readonly Put[] {
    const puts = this.#byPrefix.get(prefix) ?? [...this.byId.values()].filter(({ id }) => id.startsWith(prefix));
    this.#byPrefix.set(prefix, puts);
    return puts;
  }

  /** The records that have no vector in this space. */
  lacking(space: string): Put[] {
    if (this.#embedded.get(space) === this.byId.size) return [];
    return [...this.byId.values()].filter((put) => floatsIn(put, space) === undefined);
  }

  #count({ text, data, vectors }: Put, sign: number): void {
    let chars = text.length + (JSON.stringify(data)?.length ?? 0);
    for (const { space, floats } of vectors) {
      this.#embedded.set(space, (this.#embedded.get(space) ?? 0) + sign);
      chars += floats.length;
    }
    this.bytes += sign * (RECORD_BYTES + 2 * chars);
  }
}
