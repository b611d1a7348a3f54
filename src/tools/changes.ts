import type { Changes, Encoded, RunState } from "../../actors/index.ts";
import { codec } from "../base/codec.ts";

export type Namespace = "state" | "metadata";

/** The last word on one name, and the call that had it. */
export interface StateChange {
  readonly call: string;
  readonly change: Changes[number];
}

type Group = readonly { readonly id: string }[];

/** What a run's finished calls have changed, merged in call order, however they finished. It takes in each call once. */
class Merge {
  readonly latest = new Map<string, StateChange>();
  readonly #merged = new Set<string>();
  #group: Group | undefined;
  #leftOut = new Set<string>();
  readonly #heldBack: string[] = [];
  #seen = 0;

  /** A walk that begins again may come back to a group that has been merged. */
  canLeaveOut(group: Group | undefined): boolean {
    return group === this.#group || !group?.some(({ id }) => this.#merged.has(id));
  }

  catchUp(run: RunState, changing: readonly string[], namespace: Namespace, group: Group | undefined): void {
    let fresh = changing.slice(this.#seen);
    this.#seen = changing.length;
    if (group !== this.#group) {
      this.#group = group;
      this.#leftOut = new Set(group?.map(({ id }) => id));
      fresh = this.#heldBack.splice(0).concat(fresh);
    }
    for (const call of fresh) {
      if (this.#leftOut.has(call)) this.#heldBack.push(call);
      else this.#add(call, run.calls.get(call)?.result?.[namespace]);
    }
  }

  #add(call: string, changes: Changes = []): void {
    this.#merged.add(call);
    for (const change of changes) {
      const before = this.latest.get(change[0]);
      if (!before || inCallOrder(placeOf(before), change[2] ?? call) <= 0) this.latest.set(change[0], { call, change });
    }
  }
}

const merges: Record<Namespace, WeakMap<RunState, Merge>> = { state: new WeakMap(), metadata: new WeakMap() };

/** The last word on each name, from all the run's finished calls but those of `group`. */
export function changesOf(run: RunState, namespace: Namespace, group?: Group): StateChange[] {
  if (!run.changingCalls) return [];
  const known = merges[namespace].get(run);
  const merge = known?.canLeaveOut(group) ? known : new Merge();
  merges[namespace].set(run, merge);
  merge.catchUp(run, run.changingCalls, namespace, group);
  return [...merge.latest.values()];
}

/** The call whose place in the order a change takes. Of two in one place, the later to finish takes in the other. */
export function placeOf({ call, change }: StateChange): string {
  return change[2] ?? call;
}

/** A session has a call's changes once the run has paused after it, or if the call is a fork's origin's. */
export function isInSession(call: string, run: RunState, given: readonly string[] = []): boolean {
  return given.includes(call) || run.calls.get(call)?.firstRun !== undefined;
}

/** A call's id is its reply's number and its place in that reply. */
export function inCallOrder(a: string, b: string): number {
  return Number.parseInt(a, 10) - Number.parseInt(b, 10) || a.length - b.length || Number(a > b) - Number(a < b);
}

export function encodeValues(values: Readonly<Record<string, unknown>>): [string, Encoded][] {
  return Object.entries(values).map(([name, value]) => [name, codec.encode(value, `"${name}"`)]);
}

export function decodeValues(values: Iterable<readonly [string, Encoded]>): Record<string, unknown> {
  return Object.fromEntries(Array.from(values, ([name, value]) => [name, codec.decode(value)]));
}
