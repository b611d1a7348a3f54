import { setImmediate } from "node:timers/promises";
import type { PastCall } from "./past-calls.ts";

/** How many turns of the event loop a result waits for an earlier one that nothing has asked for. */
const PATIENCE = 20;

/** The calls of one stored run that its replay has yet to make. */
export class CallQueue {
  /** In the order in which they began. */
  readonly #left: Set<PastCall>;
  readonly #byPrint = new Map<string, PastCall[]>();
  /** Its tasks whose results have not been handed back, the first to have ended last. */
  readonly #toEnd: PastCall[];
  readonly #waiting = new Set<PastCall>();

  constructor(calls: readonly PastCall[]) {
    this.#left = new Set(calls);
    for (const call of calls.toReversed()) {
      const alike = this.#byPrint.get(call.print);
      if (alike) alike.push(call);
      else this.#byPrint.set(call.print, [call]);
    }
    this.#toEnd = calls.filter(({ turn }) => turn === 0).sort((a, b) => b.endedAt - a.endedAt || 0);
  }

  /** The first that had an outcome. */
  get next(): PastCall | undefined {
    for (const call of this.#left) if (call.outcome) return call;
    return undefined;
  }

  /** The calls of one turn match in any order. */
  take(print: string): PastCall | undefined {
    const alike = this.#byPrint.get(print);
    const call = alike?.at(-1);
    if (!call || call.turn > (this.next ?? call).turn) return undefined;
    alike?.pop();
    this.#left.delete(call);
    return call;
  }

  /** What a call to this tool would have taken the place of. */
  nearest(tool: string): PastCall | undefined {
    const { next } = this;
    return [...this.#left].find((call) => call.turn === next?.turn && call.tool === tool) ?? next;
  }

  /** A fork does not inherit the key of a task that was not run. */
  withKey(once: string): PastCall | undefined {
    const left = [...this.#left];
    return left.find((call) => call.once === once) ?? left.find((call) => call.isRepeat && call.once === undefined);
  }

  /** Resolves once the tasks that ended before this one have, so that a race has the winner that it had. */
  async awaitEnd(call: PastCall): Promise<void> {
    if (call.turn > 0) return;
    const toEnd = this.#toEnd;
    this.#waiting.add(call);
    for (let idle = 0; toEnd.length > 0 && (toEnd.at(-1) as PastCall).endedAt < call.endedAt; ) {
      const { length } = toEnd;
      await setImmediate();
      idle = toEnd.length === length ? idle + 1 : 0;
      while (idle >= PATIENCE && toEnd.length > 0 && !this.#waiting.has(toEnd.at(-1) as PastCall)) toEnd.pop();
    }
    this.#waiting.delete(call);
    if (toEnd.at(-1)?.endedAt === call.endedAt) toEnd.pop();
  }
}
