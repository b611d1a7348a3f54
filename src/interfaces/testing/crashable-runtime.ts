import type { EffectAttempt, EffectProbe, Store, StoreConnection, Supervisor } from "../../../actors/index.ts";
import { assemble, type RuntimeOptions } from "../../runtime/assemble.ts";
import { Runtime } from "../../runtime/runtime.ts";

/** A moment at which a process can die. */
export interface CrashPoint {
  readonly when: "before" | "after";
  /** Such as `the commit of call.started` or `the write "refund"`. */
  readonly what: string;
}

export interface CrashPlan {
  /** Says whether the process dies here. */
  diesAt(point: CrashPoint): boolean;
  /** Gives an error for the call to throw just after its effect, or nothing. */
  errorAfter?(attempt: EffectAttempt): Error | undefined;
  /** Hears of each write or idempotent call that is really made. */
  witness(attempt: EffectAttempt, outcome: Promise<unknown>): void;
}

/** A runtime that can die as a process does: from then on it stores nothing, does nothing, and is known to be gone. */
export class CrashableRuntime {
  runtime!: Runtime;
  supervisor!: Supervisor;
  /** Resolves once it has died and its effects under way are over. */
  readonly dead: Promise<void>;
  readonly #plan: CrashPlan;
  readonly #effects = new Set<Promise<unknown>>();
  #die: (() => void) | undefined;
  #started: Promise<Runtime> | undefined;

  private constructor(plan: CrashPlan) {
    this.#plan = plan;
    this.dead = new Promise<void>((die) => {
      this.#die = die;
    }).then(async () => {
      // One that died while it started has closed itself.
      await (await this.#started?.catch(() => undefined))?.close({ drainMs: 0 });
      await Promise.allSettled(this.#effects);
    });
  }

  static async start(options: RuntimeOptions & { store: Store }, plan: CrashPlan): Promise<CrashableRuntime> {
    const crashable = new CrashableRuntime(plan);
    const store: Store = { open: async (given) => crashable.#wrap(await options.store.open(given)) };
    crashable.#started = assemble({ ...options, store }, crashable.#probe).then((parts) => {
      crashable.supervisor = parts.supervisor;
      return new Runtime(parts);
    });
    crashable.runtime = await crashable.#started;
    return crashable;
  }

  get isDead(): boolean {
    return this.#die === undefined;
  }

  kill(): void {
    this.#die?.();
    this.#die = undefined;
  }

  #pass(when: CrashPoint["when"], what: string): boolean {
    if (!this.isDead && this.#plan.diesAt({ when, what })) this.kill();
    return !this.isDead;
  }

  readonly #probe: EffectProbe = async (attempt, execute) => {
    const what = `the ${attempt.effect === "write" ? "write" : "idempotent call"} "${attempt.name}"`;
    if (!this.#pass("before", what)) throw new Error("The process has died.");
    const outcome = Promise.resolve().then(execute);
    this.#effects.add(outcome);
    this.#plan.witness(attempt, outcome);
    const result = await outcome.finally(() => this.#pass("after", what));
    const error = this.#plan.errorAfter?.(attempt);
    if (error) throw error;
    return result;
  };

  #wrap(connection: StoreConnection): StoreConnection {
    const append: StoreConnection["append"] = async (id, head, entries, ...more) => {
      const what = `the commit of ${entries.at(-1)?.type}`;
      if (!this.#pass("before", what)) throw new Error("The process has died.");
      const next = await connection.append(id, head, entries, ...more);
      if (!this.#pass("after", what)) throw new Error("The process has died.");
      return next;
    };
    return new Proxy(connection, {
      get(target, name) {
        const member = name === "append" ? append : Reflect.get(target, name);
        return typeof member === "function" ? member.bind(target) : member;
      },
    });
  }
}
