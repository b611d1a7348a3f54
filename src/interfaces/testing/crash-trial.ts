import { type EffectAttempt, isSettledByRuntime, type Pending, type Run } from "../../../actors/index.ts";
import { messageOf, unless } from "../../../machines/error.ts";
import type { Runnable } from "../../base/runnable.ts";
import type { OnPending, RunOptions } from "../../runtime/executor/run-options.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { memoryStore } from "../../stores/memory.ts";
import type { Answer } from "../../tools/answers.ts";
import { CrashableRuntime, type CrashPlan, type CrashPoint } from "./crashable-runtime.ts";
import { TimeSkipper } from "./time/time-skipper.ts";

/** An agent, graph or workflow, with a world of its own in which nothing has happened yet. */
export interface CrashSubject {
  readonly agent: Runnable;
  /** Others that its tools start with `context.run`. */
  readonly agents?: readonly Runnable[];
  /**
   * Gives what has been done to the world, such as a ledger. It must come out the same with and without a crash.
   * Only this can show that a tool is wrongly marked `read` or `idempotent`.
   */
  observe?(): unknown;
}

export interface CrashTestOptions
  extends Pick<RunOptions, "tenantId" | "userId" | "sessionId" | "scopes" | "metadata"> {
  /** Called afresh for each crash. */
  setup(): CrashSubject | Promise<CrashSubject>;
  readonly input: unknown;
  /** Answers pauses. By default approvals are approved. Unknown outcomes are always answered, truthfully. */
  readonly onPending?: OnPending;
  /** Sent in this order when the run first waits for a signal. */
  readonly signals?: readonly { readonly name: string; readonly data?: unknown }[];
  /** How long one run may take before it counts as lost. Its sleeps take no time. 10,000 by default. */
  readonly timeoutMs?: number;
}

const RUN_ID = "crash-test";

/** What goes wrong in one trial: the process dies at the point with that number, or the effect with that number throws. */
type InjectedFault = { readonly point: number } | { readonly effect: number; readonly error: string };

/** One run, with its fault if it gets that far. */
export class CrashTrial implements CrashPlan {
  crash: string | undefined;
  run: Run | undefined;
  failure = "did not end in time";
  world: unknown;
  wasAsked = false;
  readonly repeated = new Set<string>();
  readonly ranAgain = new Set<string>();
  /** The writes and idempotent calls that were really made, in order. */
  readonly made: (EffectAttempt & { readonly outcome: Promise<Answer> })[] = [];
  readonly #options: CrashTestOptions;
  readonly #fault: InjectedFault | undefined;
  readonly #skippers = new Map<string, TimeSkipper>();
  #points = 0;

  constructor(options: CrashTestOptions, fault?: InjectedFault) {
    this.#options = options;
    this.#fault = fault;
  }

  diesAt({ when, what }: CrashPoint): boolean {
    const fault = this.#fault;
    if (!fault || !("point" in fault) || this.#points++ !== fault.point) return false;
    this.crash = `${when} ${what}`;
    return true;
  }

  errorAfter({ runId, call, name }: EffectAttempt): Error | undefined {
    const fault = this.#fault;
    if (!fault || !("effect" in fault) || this.crash !== undefined) return undefined;
    if (this.made[fault.effect]?.runId !== runId || this.made[fault.effect]?.call !== call) return undefined;
    this.crash = `"${name}" threw after its effect: ${fault.error}`;
    return new Error(fault.error);
  }

  witness(attempt: EffectAttempt, result: Promise<unknown>): void {
    const { runId, call, name, effect } = attempt;
    const isCallAgain = this.made.some((one) => one.runId === runId && one.call === call);
    if (isCallAgain && effect === "write") this.repeated.add(name);
    // After an error it is the model that asks again, in a call of its own.
    const isAskedAgain = this.crash?.startsWith(`"${name}" threw`);
    if (effect !== "write" && (isCallAgain || isAskedAgain)) this.ranAgain.add(name);
    const outcome = result.then(
      (value) => ({ result: value }),
      (error) => ({ error: messageOf(error) }),
    );
    this.made.push({ ...attempt, outcome });
  }

  async play(): Promise<this> {
    const { setup, timeoutMs = 10_000 } = this.#options;
    const subject = await setup();
    const options = {
      agents: [subject.agent, ...(subject.agents ?? [])],
      store: memoryStore(),
      logLevel: "silent",
    } as const;
    for (let isOver = false; !isOver; ) {
      const crashable = await CrashableRuntime.start(options, this);
      const timer = setTimeout(() => crashable.runtime.close({ drainMs: 0 }), timeoutMs);
      const kept = this.#seeThrough(subject.agent, crashable).catch((error) => {
        if (error.code !== "RUNTIME_CLOSED") this.failure = `threw ${messageOf(error)}`;
      });
      this.run = (await Promise.race([kept, crashable.dead])) ?? undefined;
      clearTimeout(timer);
      if (!crashable.isDead) await crashable.runtime.close();
      isOver = !crashable.isDead;
      if (crashable.isDead) await crashable.dead;
    }
    this.world = await subject.observe?.();
    return this;
  }

  /** A caller that has lost its process asks again under the same id. What the run spawns changes the world too. */
  async #seeThrough(agent: Runnable, crashable: CrashableRuntime): Promise<Run> {
    const { setup, input, onPending, signals, timeoutMs, ...given } = this.#options;
    const { runtime } = crashable;
    await runtime.spawn(agent, input, { ...given, id: RUN_ID });
    const run = await this.#drive(RUN_ID, crashable, signals);
    for (const driven = new Set([RUN_ID]); ; ) {
      const spawned = (await runtime.list()).runs.find(({ id, parentId }) => !parentId && !driven.has(id));
      if (!spawned) return run;
      driven.add(spawned.id);
      await this.#drive(spawned.id, crashable);
    }
  }

  /** Takes a run as far as answers, signals and the passing of time can. After a crash, signals come again under the same keys. */
  async #drive(id: string, crashable: CrashableRuntime, signals: CrashTestOptions["signals"] = []): Promise<Run> {
    const { runtime, supervisor } = crashable;
    const skipper = this.#skippers.get(id) ?? new TimeSkipper();
    this.#skippers.set(id, skipper);
    const asked = new Set<string>();
    for (let hasSignalled = false; ; ) {
      const run = await runtime.wait(id);
      const pending = run.pending.find((item) => !asked.has(item.id) && !isSettledByRuntime(item));
      if (pending) {
        asked.add(pending.id);
        const answer = await this.#answer(pending, run, runtime);
        if (answer !== undefined) await runtime.resume(id, { [pending.id]: answer });
      } else if (!hasSignalled && run.pending.some(({ kind }) => kind === "signal")) {
        hasSignalled = true;
        for (const [index, { name, data }] of signals.entries())
          await runtime.signal(id, name, data, { key: `${index}` }).catch(unless("RUN_ENDED"));
      } else if (!(await skipper.skip(run, supervisor))) return run;
    }
  }

  async #answer(pending: Pending, root: Run, runtime: Runtime): Promise<Answer | undefined> {
    const { onPending } = this.#options;
    if (pending.kind !== "outcome_unknown")
      return (await onPending?.(pending, root)) ?? (pending.kind === "approval" ? { approve: true } : undefined);
    this.wasAsked = true;
    // A pending id is the keys of the children on the way down, and then the call.
    const keys = pending.id.split("/");
    const [, call, kind] = /^(.*):(unknown|held)-\d+$/s.exec(keys.pop() ?? "") ?? [];
    if (kind === "held") return this.made.findLast(({ name }) => name === pending.tool)?.outcome ?? { retry: true };
    let run = root;
    for (const key of keys) run = await runtime.get(run.children?.find((child) => child.key === key)?.id ?? "");
    return this.made.findLast((one) => one.runId === run.id && one.call === call)?.outcome ?? { retry: true };
  }
}
