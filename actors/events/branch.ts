import type { RunEvent } from "./events.ts";

export interface EventSink {
  push(event: RunEvent): void;
  end(ending?: { error?: unknown }): void;
}

/** The events of one child, on their way into its parent's. */
export interface Branch {
  /** Resolves once all that the child has stored has been passed on. Gives nothing if it has been already. */
  level(): Promise<void> | undefined;
  stop(): void;
}
