import { isDeepStrictEqual } from "node:util";
import type { CallResult, Changes, Encoded } from "../../actors/journal/entries.ts";
import type { RunContext } from "../../actors/run/run-context.ts";
import { applyChanges } from "../../actors/sessions/session-state.ts";
import { messageOf } from "../../machines/error.ts";
import { codec, encodedBytes } from "../codec.ts";
import { changesOf, decodeValues, encodeValues, isInSession, type Shelf } from "./changes.ts";

type Values = Record<string, unknown>;

/** One attempt's own copy of `state` or `metadata`, as of the start of its call's group. */
export class Draft {
  readonly values: Values;
  readonly #shelf: Shelf;
  readonly #context: RunContext;
  readonly #before: Map<string, Encoded>;

  constructor(shelf: Shelf, metadata: Readonly<Values>, context: RunContext) {
    const { run, group } = context;
    const session = context.session?.state;
    this.#shelf = shelf;
    this.#context = context;
    this.#before = new Map(shelf === "state" ? session?.state : encodeValues(metadata));
    // The run's own `metadata` option hides what the session has under the same name.
    const hidden = shelf === "metadata" ? ((codec.decode(run.created.metadata) ?? {}) as Values) : {};
    const given = session?.paused.get(run.id)?.calls;
    for (const { call, change } of changesOf(run, shelf, group)) {
      if (!session || !isInSession(call, run, given) || Object.hasOwn(hidden, change[0]))
        applyChanges(this.#before, [change]);
    }
    this.values = decodeValues(this.#before);
  }

  /** The result, with what the call changed. Never throws: the call has happened either way. */
  addTo(result: CallResult, maxBytes: number): CallResult {
    try {
      const changes = this.#changes();
      const bytes = changes.reduce((sum, [name, value]) => sum + name.length + encodedBytes(value), 0);
      if (bytes > maxBytes) throw new Error(`They have ${bytes} bytes, over the maxInputBytes of ${maxBytes}.`);
      return changes.length > 0 ? { ...result, [this.#shelf]: changes } : result;
    } catch (error) {
      const message = `The call's changes to ${this.#shelf} were not kept. ${messageOf(error)}`;
      this.#context.log.warn({ runId: this.#context.run.id }, message);
      this.#context.emit({ type: "run.warned", code: "UNSTORABLE_VALUE", message });
      return { ...result, content: `${result.content}\n[${message}]`, isJson: undefined };
    }
  }

  #changes(): Changes {
    const written = encodeValues(this.values).filter(
      ([name, value]) => !isDeepStrictEqual(value, this.#before.get(name)),
    );
    const deleted = [...this.#before.keys()].filter((name) => !Object.hasOwn(this.values, name));
    return [...written, ...deleted.map((name) => [name] as const)];
  }
}
