// The streams of one namespace, and their subjects. Only the journals are the truth: the rest follows from them.

export interface Layout {
  readonly prefix: string;
  /** One subject a journal, and one message an append. */
  readonly journals: string;
  /** For listing: a hint for each new journal, and for each status that a run has reached. */
  readonly index: string;
  /** Runs that need a worker, and reminders to look at those that have one. */
  readonly work: string;
  readonly leases: string;
}

export function layoutOf(namespace: string): Layout {
  const name = (part: string): string => `TROUPE_${namespace}_${part}`;
  return {
    prefix: `troupe.${namespace}.store`,
    journals: name("JOURNALS"),
    index: name("INDEX"),
    work: name("WORK"),
    leases: name("LEASES"),
  };
}
