import type { EffectEntry, Encoded } from "./entries.ts";

/** What a run's journal says of its calls' dealings with ledgers. */
export class EffectNotes {
  /** By call. */
  readonly onceKeys = new Map<string, string>();
  /** In a fork: the calls of which only one copy may be made. */
  readonly inherited = new Map<string, { readonly firstRun: string; readonly keepsKey: boolean }>();
  /** The calls that ended in an error after which they may have happened, until they are ruled on. */
  readonly unknown = new Map<string, { readonly tool: string; readonly args: Encoded }>();

  apply(entry: EffectEntry): void {
    if (entry.type === "call.keyed") this.onceKeys.set(entry.call, entry.once);
    else if (entry.type === "call.inherited") this.inherited.set(entry.call, entry);
    else this.unknown.delete(entry.call);
  }
}

/** What it takes to tell a call's repeats. A journal has all of it, so no agent's code is needed. */
export interface Likeness {
  readonly tool: string;
  readonly args: Encoded;
  /** Fingerprints that stand in for that of `args`, where the schema or a person has added to those. */
  readonly prints?: readonly string[] | undefined;
  readonly isTask?: boolean | undefined;
}

/** A call that may have had its effect, and has no outcome. */
export interface OpenEffect extends Likeness {
  readonly call: string;
  readonly owner?: string | undefined;
}
