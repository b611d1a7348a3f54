import type { Changes, Encoded } from "../../actors/journal/entries.ts";
import type { RunState } from "../../actors/state/run-state.ts";
import { codec } from "../codec.ts";

export type Shelf = "state" | "metadata";

/** The last word on one name, and the call that had it. */
export interface Change {
  readonly call: string;
  readonly change: Changes[number];
}

/** What a run's finished calls have changed, merged in call order, however they finished. */
export function changesOf(run: RunState, shelf: Shelf, leftOut: readonly { readonly id: string }[] = []): Change[] {
  const calls = [...run.calls].filter(([id, { result }]) => result?.[shelf] && !leftOut.some((one) => one.id === id));
  const latest = new Map<string, Change>();
  for (const [call, { result }] of calls.sort(([a], [b]) => inCallOrder(a, b))) {
    for (const change of result?.[shelf] ?? []) latest.set(change[0], { call, change });
  }
  return [...latest.values()];
}

/** A session has a call's changes once the run has paused after it, or if the call is a fork's origin's. */
export function isInSession(call: string, run: RunState, given: readonly string[] = []): boolean {
  return given.includes(call) || run.calls.get(call)?.firstRun !== undefined;
}

/** A call's id is its reply's number and its place in that reply. */
function inCallOrder(a: string, b: string): number {
  return Number.parseInt(a, 10) - Number.parseInt(b, 10) || a.length - b.length || (a < b ? -1 : 1);
}

export function encodeValues(values: Readonly<Record<string, unknown>>): [string, Encoded][] {
  return Object.entries(values).map(([name, value]) => [name, codec.encode(value, `"${name}"`)]);
}

export function decodeValues(values: Iterable<readonly [string, Encoded]>): Record<string, unknown> {
  return Object.fromEntries(Array.from(values, ([name, value]) => [name, codec.decode(value)]));
}
