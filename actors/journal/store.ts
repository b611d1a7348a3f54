import type { RunStatus } from "../../machines/run.ts";
import type { Encoded, Entry } from "./entries.ts";
import type { Log } from "./log.ts";
import type { Presenter } from "./presenter.ts";

/** Where runs are kept. Each runtime opens a connection of its own. */
export interface Store {
  open(options: StoreOptions): Promise<StoreConnection>;
}

export interface StoreOptions {
  /** The name under which this connection owns runs. No other connection ever has it. */
  readonly owner: string;
  readonly leaseMs: number;
  readonly log: Log;
  /** It is opened only to be looked at, so a store of an older format is not migrated. */
  readonly readsOnly?: boolean;
  /** @internal For a migration that indexes stored runs: it says what of them may be shown. */
  readonly presenter?: Presenter;
}

/** A store's own mark for the end of a journal. It rises with each append, and is 0 for an empty journal. */
export type Head = number;

/** Any entry of any journal: plain JSON. */
export interface Written {
  readonly type: string;
}

/** `pruned` is all that is left of a run that has been deleted. */
export type JournalKind =
  | "run"
  | "pruned"
  | "session"
  | "memory"
  | "knowledge"
  | "cache"
  | "reads"
  | "once"
  | "effects"
  | "dispatch"
  | "inbox"
  | "schedule"
  | "notices";

export interface Page<Item extends Written = Entry> {
  readonly entries: readonly Item[];
  readonly head: Head;
  /** The entries come to more than the reader's `maxBytes`, and none are given. */
  readonly isTooLarge?: boolean;
}

/** What a store indexes about a run. It follows from the journal, which is the truth. */
export interface Summary {
  readonly kind: JournalKind;
  readonly agent: string;
  readonly version?: string | undefined;
  readonly tenantId?: string | undefined;
  readonly userId: string | undefined;
  readonly status: RunStatus | undefined;
  readonly priority?: number | undefined;
  /** Whether a parent waits for it. */
  readonly isChild?: boolean;
  readonly sessionId?: string | undefined;
  /** The id of the run that it is a fork of. */
  readonly forkOf?: string | undefined;
  /** Only a run has one. */
  readonly createdAt?: number | undefined;
  /** Whether it is a root that needs a person. */
  readonly isWaiting?: boolean;
  /** Its input and output, as far as they may be shown. Absent if they have not changed. */
  readonly shown?: readonly Encoded[] | undefined;
  readonly ended: boolean;
  readonly owner: string | undefined;
  /** From when the run needs an owner, if it ever will. */
  readonly dueAt: number | undefined;
  /** Its place among the runs that are due: ASCII, and the lower goes first. Absent counts as lowest. */
  readonly rank?: string | undefined;
}

/** A store may ignore the filters from `sessionId` on, since the runtime tests each run that it is given. */
export interface RunQuery {
  /** `run` by default. */
  readonly kind?: JournalKind;
  readonly status?: RunStatus;
  readonly agent?: string;
  /** `null` for those of no user. */
  readonly userId?: string | null;
  /** `null` for those of no tenant. */
  readonly tenantId?: string | null;
  /** `newest` by default. */
  readonly order?: "newest" | "oldest";
  readonly limit: number;
  readonly cursor?: string;
  readonly sessionId?: string;
  /** Created then or later, and before `until`. */
  readonly since?: number;
  readonly until?: number;
  readonly roots?: boolean;
  readonly forkOf?: string;
  readonly waiting?: boolean;
  /** The run has each of them, in its id, its user's id or what is `shown`. They are in lower case. */
  readonly words?: readonly string[];
  /** Only the latest root of each session. It comes with a `tenantId` and a `userId`. */
  readonly lastTurns?: boolean;
}

export const USAGE_FIELDS = ["tenantId", "userId", "agent", "model", "day"] as const;

export type UsageField = (typeof USAGE_FIELDS)[number];

export interface UsageQuery extends Pick<RunQuery, "tenantId" | "userId" | "since" | "until"> {
  readonly by: readonly UsageField[];
}

export interface Spent {
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly costUsd: number | undefined;
}

/** One model call. `agent` is given where its journal is not a run's. */
export interface ModelUse extends Spent {
  readonly at: number;
  readonly agent: string | undefined;
  readonly model: string;
}

export interface UsageSum extends Spent {
  /** The values of the `by` fields. A day is counted from the epoch, in UTC. */
  readonly group: readonly (string | number | undefined)[];
}

export interface IdPage {
  readonly ids: string[];
  /** Absent on the last page. */
  readonly cursor?: string;
}

/**
 * `disconnected`: its lease is in force, but its connection has closed while the server stayed up. `silent`: its lease
 * has run out. Either may still be at work. `gone`: it can never do anything again.
 */
export type Presence = "live" | "disconnected" | "silent" | "gone";

export interface DueQuery {
  /** A run is of `agent@version`, or just of `agent` if it has no version. */
  readonly agents: readonly string[];
  /** Owners that are known to be live. */
  readonly exceptOwners: readonly string[];
  readonly exceptIds: readonly string[];
  /** Leaves out those with a `dueAt` of 0. */
  readonly onlyTimers?: boolean;
  /** Leaves out those of a lower rank. */
  readonly fromRank?: string;
  readonly limit: number;
}

export interface DueRun {
  readonly id: string;
  readonly owner?: string | undefined;
  /** Absent from a store with a `sharedQueue`, which has tenants take turns itself. */
  readonly rank?: string;
  /** For a store that hands each run out once. If the run is not seen to, it must be given again later. */
  done?(isSeenTo: boolean): void;
}

/** How many of one tenant's roots are PENDING or READY with a `dueAt` of 0, and the `rank` of any one of them. */
export interface QueuedRuns {
  readonly rank: string;
  readonly count: number;
}

/** A queue from which every worker on the store takes. Runs wait there, rather than with the process that has them. */
export interface SharedQueue {
  /** About how many of those that wait are for this runtime's agents. A new run must not take their slots. */
  readonly ahead: number;
  /** Joins it. `onWork` hears whenever `due` may have more to give. */
  serve(agents: readonly string[], onWork: () => void): Promise<void>;
  /** The new runs that wait in it. A tenant may come more than once. */
  count(): Promise<QueuedRuns[]>;
}

/** One append, which followed the head `after`. */
export interface Appended extends Page {
  readonly after: Head;
}

/** Carries messages between a store's connections, by their owners' names. One may be lost, but none overtakes another. */
export interface Messenger {
  /** Gives a promise, which never rejects, if a later append could otherwise arrive first. */
  send(to: string, message: Written): Promise<void> | undefined;
  listen(listener: (message: Written) => void): void;
}

export interface StoreConnection {
  /**
   * The one atomic operation: stores all of the entries if the journal still ends at `head`, and gives its new head.
   * Otherwise it stores none and gives nothing. `summary` comes with the first append and whenever it changes.
   * With `replaces`, all earlier entries are erased in the same step, and the head still rises.
   */
  append(
    id: string,
    head: Head,
    entries: readonly Written[],
    summary?: Summary,
    replaces?: boolean,
  ): Promise<Head | undefined>;
  /** The entries after `head`. A store that would load them into memory refuses more than `maxBytes` of them. */
  read<Item extends Written = Entry>(id: string, head: Head, maxBytes?: number): Promise<Page<Item>>;

  /** It shows every append that was made before the call. */
  list(query: RunQuery): Promise<IdPage>;
  /** Sums the model calls in the period, perhaps in parts. Without this, or if it gives nothing, journals are read. */
  usage?(query: UsageQuery): Promise<UsageSum[] | undefined>;
  /** Runs whose `dueAt` has come, by `rank` and then by first append. Giving one in vain is harmless. */
  due(query: DueQuery): Promise<DueRun[]>;
  /** The first `dueAt` later than `after` among runs with no owner. Without this, a run may be up to a poll late. */
  nextDueAt?(after: number): Promise<number | undefined>;
  /** One for each tenant that has any. Without this or a `sharedQueue`, a runtime with no workers has no `maxQueued`. */
  countQueued?(): Promise<QueuedRuns[]>;
  /** Calls back soon after another connection leaves a run that needs an owner at once. Without this, a poll finds it. */
  watchDue?(listener: () => void): () => void;

  /** Takes or extends this owner's lease, and gives the time until which it is sure to be in force. */
  renewLease(): Promise<number>;
  /** Whether any other runtime has a lease in force. A copy asks that of its target. */
  hasOtherRuntimes?(): Promise<boolean>;
  /** With `hasGrace`, a lease that has only run out counts as in force. */
  presenceOf(owner: string, hasGrace?: boolean): Promise<Presence>;

  /**
   * Calls back soon after another connection appends to the journal, with that append if the store has it at hand.
   * With `isOwner`, this connection owns the run for as long as it watches.
   */
  watch(id: string, listener: (appended?: Appended) => void, isOwner?: boolean): () => void;
  /** Gives up the lease at once. Others see this owner as `gone` only once `effects`, if given, has settled. */
  close(effects?: Promise<unknown>): Promise<void>;

  /** Clears what has been erased out of the files in which the store keeps earlier copies, if it has such files. */
  scrub?(): Promise<void>;
  /** For live events. Without one, they go through journals. */
  readonly messenger?: Messenger;
  /** The runtime is about to close: from now on, an outage is not waited out. */
  stopRetrying?(): void;
  /** When this connection last came back after losing its server, on a store that has one. */
  readonly reconnectedAt?: number | undefined;
  readonly sharedQueue?: SharedQueue;
}
