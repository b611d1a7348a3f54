import type { Created, Entry } from "../journal/entries.ts";
import type { RunState } from "../journal/run-state.ts";
import type { Fact } from "./events.ts";

export type Traceable = Pick<Created, "agent" | "parent" | "follows" | "traceparent">;

/** Watches this process's work without reading it, so that no event is made and no model streams for it. It never throws. */
export interface Observer {
  /** The owner has just added the entry. Entries are stored in batches, so only this tells when it happened. */
  added(entry: Entry, state: RunState): void;
  /** This process has stored the fact. */
  stored(fact: Fact, state: RunState): void;
  /** This process works on the run no more. */
  left(state: RunState): void;
  /** Does the work of the run's current step, or of one of its calls. */
  within<Result>(state: RunState, call: string | undefined, work: () => Result): Result;
  /** The W3C trace context for a run that is being asked for now. */
  traceparentFor(request: Traceable): string | undefined;
}
