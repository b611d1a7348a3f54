import type { EventBus } from "./bus.ts";
import type { Codec } from "./entries.ts";
import type { Journal } from "./journal.ts";
import type { Log } from "./log.ts";
import type { Scheduler } from "./scheduler.ts";
import type { StoreConnection } from "./store.ts";

/** What all the runs of one runtime share. */
export interface Host {
  readonly owner: string;
  readonly store: StoreConnection;
  readonly scheduler: Scheduler;
  readonly bus: EventBus;
  readonly codec: Codec;
  readonly log: Log;
  readonly inspected: boolean;
  readonly maxRecoveries: number;
  /** The runtime's settings, which only the steps read. */
  readonly settings: object;
  /** Effects that are under way in this process, whether or not their runs still are. */
  readonly effects: Set<Promise<unknown>>;
  /** The run has left its actor: with no error if it settled. */
  forget(journal: Journal, error: Error | undefined): void;
}
