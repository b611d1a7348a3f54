import { isDeepStrictEqual } from "node:util";
import { applyChanges, type CallResult, type Changes, type Encoded, type RunContext } from "../../actors/index.ts";
import { messageOf } from "../../machines/error.ts";
import { codec, encodedBytes } from "../base/codec.ts";
import {
  changesOf,
  decodeValues,
  encodeValues,
  inCallOrder,
  isInSession,
  type Namespace,
  placeOf,
  type StateChange,
} from "./changes.ts";
import { isPlainObject } from "./schema.ts";

type StateValues = Record<string, unknown>;

/** One attempt's own copy of `state` or `metadata`, as of the start of its call's group. */
export class StateDraft {
  readonly values: StateValues;
  readonly #namespace: Namespace;
  readonly #context: RunContext;
  readonly #before: Map<string, Encoded>;

  constructor(namespace: Namespace, metadata: Readonly<StateValues>, context: RunContext) {
    const { run, group } = context;
    const session = context.session?.state;
    this.#namespace = namespace;
    this.#context = context;
    this.#before = new Map(namespace === "state" ? session?.state : encodeValues(metadata));
    // The run's own `metadata` option hides what the session has under the same name.
    const hidden = namespace === "metadata" ? ((codec.decode(run.created.metadata) ?? {}) as StateValues) : {};
    const given = session?.paused.get(run.id)?.calls;
    for (const { call, change } of changesOf(run, namespace, group)) {
      if (!session || !isInSession(call, run, given) || Object.hasOwn(hidden, change[0]))
        applyChanges(this.#before, [change]);
    }
    this.values = decodeValues(this.#before);
  }

  /** The result, with what the call changed. Never throws: the call has happened either way. */
  addTo(result: CallResult, call: string, maxBytes: number): CallResult {
    try {
      const clashes: Clash[] = [];
      const changes = this.#withNeighbours(this.#changes(), call, (clash) => clashes.push(clash));
      const bytes = changes.reduce((sum, [name, value]) => sum + name.length + encodedBytes(value), 0);
      if (bytes > maxBytes) throw new Error(`They have ${bytes} bytes, over the maxInputBytes of ${maxBytes}.`);
      const changed = changes.length > 0 ? { ...result, [this.#namespace]: changes } : result;
      if (clashes.length === 0) return changed;
      const paths = clashes.map(({ path }) => path).join(", ");
      const message = `Another call of this turn changed ${paths} too, and only the later call's change was kept.`;
      this.#warn("STATE_CONFLICT", message);
      if (clashes.every(({ isOverwrite }) => isOverwrite)) return changed;
      return withNote(changed, `${message} Check it, and make such calls one at a time.`);
    } catch (error) {
      const message = `The call's changes to ${this.#namespace} were not kept. ${messageOf(error)}`;
      this.#warn("UNSTORABLE_VALUE", message);
      return withNote(result, message);
    }
  }

  #warn(code: string, message: string): void {
    this.#context.log.warn({ runId: this.#context.run.id }, message);
    this.#context.emit({ type: "run.warned", code, message });
  }

  /** Takes in what the calls that ran beside this one, and have finished, did to the same names. */
  #withNeighbours(changes: Changes, call: string, onClash: (clash: Clash) => void): Changes {
    const { run, group, session } = this.#context;
    if (changes.length === 0 || !group || group.length < 2 || !run.changingCalls) return changes;
    const given = session?.state.paused.get(run.id)?.calls;
    const beside = new Set(group.map(({ id }) => id));
    const unseen = new Map<string, StateChange>();
    for (const other of run.changingCalls) {
      if (!beside.has(other) || (session && isInSession(other, run, given))) continue;
      for (const change of run.calls.get(other)?.result?.[this.#namespace] ?? [])
        unseen.set(change[0], { call: other, change });
    }
    return changes.flatMap((own): Changes => {
      const [name] = own;
      const theirs = unseen.get(name);
      if (!theirs) return [own];
      const isLast = inCallOrder(placeOf(theirs), call) < 0;
      const [first, second] = (isLast ? [theirs.change, own] : [own, theirs.change]).map(([, value]) =>
        codec.decode(value),
      );
      const value = combine(codec.decode(this.#before.get(name)), first, second, `${this.#namespace}.${name}`, onClash);
      // A deletion that wins is either this call's own, or stands already.
      if (value === undefined) return isLast ? [[name]] : [];
      return [[name, codec.encode(value, `"${name}"`), isLast ? call : placeOf(theirs)]];
    });
  }

  #changes(): Changes {
    const written = encodeValues(this.values).filter(
      ([name, value]) => !isDeepStrictEqual(value, this.#before.get(name)),
    );
    const deleted = [...this.#before.keys()].filter((name) => !Object.hasOwn(this.values, name));
    return [...written, ...deleted.map((name) => [name] as const)];
  }
}

function withNote(result: CallResult, note: string): CallResult {
  return { ...result, note: result.note === undefined ? note : `${result.note} ${note}` };
}

/** A place that two calls have both changed. */
interface Clash {
  readonly path: string;
  /** It is a word or a flag that each has simply set, so one at a time they would have left the same. */
  readonly isOverwrite: boolean;
}

/**
 * One value from two calls' changes to `base`, in call order. Items that both have appended and changes to different
 * fields are all kept. Where both have changed the same thing the second wins, and `onClash` hears where.
 */
function combine(
  base: unknown,
  first: unknown,
  second: unknown,
  path: string,
  onClash: (clash: Clash) => void,
): unknown {
  if (isDeepStrictEqual(base, first)) return second;
  if (isDeepStrictEqual(base, second)) return first;
  const items = base ?? [];
  if (Array.isArray(items) && extend(items, first) && extend(items, second))
    return [...first, ...second.slice(items.length)];
  const fields = base ?? {};
  if (isPlainObject(fields) && isPlainObject(first) && isPlainObject(second)) {
    const own = (from: StateValues, name: string): unknown => (Object.hasOwn(from, name) ? from[name] : undefined);
    const combined = Object.keys({ ...first, ...second }).map((name) => [
      name,
      combine(own(fields, name), own(first, name), own(second, name), `${path}.${name}`, (clash) =>
        onClash({ ...clash, isOverwrite: false }),
      ),
    ]);
    return Object.fromEntries(combined.filter(([, value]) => value !== undefined));
  }
  const isSet = (value: unknown): boolean =>
    typeof value === "string" ? !(typeof base === "string" && value.startsWith(base)) : typeof value === "boolean";
  const isOverwrite = isSet(first) && isSet(second);
  // Two calls that each add 1 to a count, or take an item from a list, agree. One of them is lost all the same.
  if (!isOverwrite || first !== second) onClash({ path, isOverwrite });
  return second;
}

function extend(items: readonly unknown[], longer: unknown): longer is unknown[] {
  return (
    Array.isArray(longer) && longer.length >= items.length && isDeepStrictEqual(longer.slice(0, items.length), items)
  );
}
