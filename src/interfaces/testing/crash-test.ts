import { inspect, isDeepStrictEqual } from "node:util";
import { type EffectAttempt, isSettledByRuntime, type Pending, type Run } from "../../../actors/index.ts";
import { messageOf, TroupeError, unless } from "../../../machines/error.ts";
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

export interface CrashFinding {
  readonly kind: "lost_work" | "repeated_write" | "different_world";
  /** Where the process died, or the call failed. */
  readonly crash: string;
  readonly message: string;
}

export interface CrashReport {
  /** How many crashes were tried. */
  readonly crashes: number;
  /** How many times a call was made to throw just after its effect. */
  readonly failures: number;
  /** After how many crashes a person had to say what became of a write. A `reconcile` would spare them that. */
  readonly unknownOutcomes: number;
  /** Empty if every crash came to the same as no crash. */
  readonly findings: readonly CrashFinding[];
}

const RUN_ID = "crash-test";

/** What a call may throw after its effect: an error that tells of a loss, and one that does not. */
const ERRORS = ["The request timed out.", "The receipt could not be sent."];

/** What goes wrong in one trial: the process dies at the point with that number, or the effect with that number throws. */
type InjectedFault = { readonly point: number } | { readonly effect: number; readonly error: string };

/**
 * Runs an agent, graph or workflow once for each moment before and after a commit or an effect, dies there, and recovers. Then
 * it has each write and idempotent call throw just after its effect.
 */
export async function crashTest(options: CrashTestOptions): Promise<CrashReport> {
  if (typeof options?.setup !== "function") {
    throw new TroupeError("INVALID_OPTION", "crashTest takes { setup: () => ({ agent, observe }), input }.");
  }
  const expected = await new CrashTrial(options).play();
  if (expected.run?.status !== "SUCCEEDED") {
    throw new TroupeError(
      "INVALID_OPTION",
      `crashTest needs a run that succeeds without a crash, and this one ${describe(expected)}.`,
    );
  }
  const findings: CrashFinding[] = [];
  let [crashes, failures, unknownOutcomes] = [0, 0, 0];
  for (; ; crashes++) {
    const trial = await new CrashTrial(options, { point: crashes }).play();
    if (trial.crash === undefined) break;
    if (trial.wasAsked) unknownOutcomes++;
    findings.push(...afterCrash(trial, expected).map((finding) => ({ crash: trial.crash as string, ...finding })));
  }
  for (const effect of expected.made.keys()) {
    for (const error of ERRORS) {
      const trial = await new CrashTrial(options, { effect, error }).play();
      failures++;
      findings.push(...afterError(trial, expected).map((finding) => ({ crash: trial.crash ?? error, ...finding })));
    }
  }
  return { crashes, failures, unknownOutcomes, findings };
}

type TrialFinding = Omit<CrashFinding, "crash">;

function afterCrash(trial: CrashTrial, expected: CrashTrial): TrialFinding[] {
  const repeats = [...trial.repeated].map(repeatOf);
  if (endsAs(trial, expected)) return [...repeats, ...worldFindings(trial, expected)];
  const message = `The run ${describe(trial)}, where without a crash it ${describe(expected)}.`;
  return [...repeats, { kind: "lost_work", message }];
}

/** An error may rightly change how the run goes on, so only doing more than before is a fault. */
function afterError(trial: CrashTrial, expected: CrashTrial): TrialFinding[] {
  const count = ({ made }: CrashTrial, name: string): number => made.filter((one) => one.name === name).length;
  const names = new Set(trial.made.filter(({ effect }) => effect === "write").map(({ name }) => name));
  // A write that the undisturbed run never makes is the agent's way of coping, such as a note to its staff.
  const repeats = [...names].filter((name) => count(expected, name) > 0 && count(trial, name) > count(expected, name));
  const isComparable = repeats.length === 0 && trial.ranAgain.size > 0 && endsAs(trial, expected);
  return isComparable ? worldFindings(trial, expected) : repeats.map(repeatOf);
}

function repeatOf(name: string): TrialFinding {
  return { kind: "repeated_write", message: `"${name}" ran twice.` };
}

function endsAs({ run }: CrashTrial, expected: CrashTrial): boolean {
  return run?.status === "SUCCEEDED" && isDeepStrictEqual(run.output, expected.run?.output);
}

function worldFindings({ world, ranAgain }: CrashTrial, expected: CrashTrial): TrialFinding[] {
  if (isDeepStrictEqual(world, expected.world)) return [];
  const message = `The world is ${show(world)}, where without a crash it is ${show(expected.world)}.`;
  const again = ranAgain.size > 0 ? ` Check that these are idempotent: ${[...ranAgain].join(", ")}.` : "";
  return [{ kind: "different_world", message: message + again }];
}

/** One run, with its fault if it gets that far. */
class CrashTrial implements CrashPlan {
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

function describe({ run, failure }: CrashTrial): string {
  if (!run) return failure;
  if (run.status === "PAUSED")
    return `waits for ${run.pending.map(({ kind, tool }) => `${kind} for "${tool}"`).join(", ")}`;
  return run.status === "SUCCEEDED" ? `gave ${show(run.output)}` : `ended as ${run.status}: ${run.error?.message}`;
}

function show(value: unknown): string {
  return inspect(value, { depth: 4, breakLength: Number.POSITIVE_INFINITY, maxStringLength: 200 });
}
