import { inspect, isDeepStrictEqual } from "node:util";
import type { EffectAttempt } from "../../actors/host.ts";
import type { Pending, Run } from "../../actors/state/run.ts";
import { messageOf, TroupeError } from "../../machines/error.ts";
import type { OnPending } from "../on-pending.ts";
import type { RunOptions } from "../run-options.ts";
import type { Runnable } from "../runnable.ts";
import type { Runtime } from "../runtime.ts";
import { memoryStore } from "../stores/memory.ts";
import type { Answer } from "../tools/answers.ts";
import { type Fate, Mortal, type Point } from "./mortal.ts";

/** An agent or graph, with a world of its own in which nothing has happened yet. */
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

export interface CrashTestOptions extends Pick<RunOptions, "userId" | "sessionId" | "scopes" | "metadata"> {
  /** Called afresh for each crash. */
  setup(): CrashSubject | Promise<CrashSubject>;
  readonly input: unknown;
  /** Answers pauses. By default approvals are approved. Unknown outcomes are always answered, truthfully. */
  readonly onPending?: OnPending;
  /** How long one run may take before it counts as lost. 10,000 by default. */
  readonly timeoutMs?: number;
}

export interface CrashFinding {
  readonly kind: "lost_work" | "repeated_write" | "different_world";
  /** Where the process died. */
  readonly crash: string;
  readonly message: string;
}

export interface CrashReport {
  /** How many crashes were tried. */
  readonly crashes: number;
  /** After how many a person had to say what became of a write. A `reconcile` would spare them that. */
  readonly unknownOutcomes: number;
  /** Empty if every crash came to the same as no crash. */
  readonly findings: readonly CrashFinding[];
}

const RUN_ID = "crash-test";

/** Runs an agent or graph once for each moment before and after a commit or an effect, dies there, and recovers. */
export async function crashTest(options: CrashTestOptions): Promise<CrashReport> {
  if (typeof options?.setup !== "function") {
    throw new TroupeError("INVALID_OPTION", "crashTest takes { setup: () => ({ agent, observe }), input }.");
  }
  const expected = await new Trial(options, Number.POSITIVE_INFINITY).play();
  if (expected.run?.status !== "SUCCEEDED") {
    throw new TroupeError(
      "INVALID_OPTION",
      `crashTest needs a run that succeeds without a crash, and this one ${describe(expected)}.`,
    );
  }
  const findings: CrashFinding[] = [];
  let unknownOutcomes = 0;
  for (let crashes = 0; ; crashes++) {
    const trial = await new Trial(options, crashes).play();
    const { crash } = trial;
    if (crash === undefined) return { crashes, unknownOutcomes, findings };
    if (trial.wasAsked) unknownOutcomes++;
    for (const name of trial.repeated)
      findings.push({ kind: "repeated_write", crash, message: `"${name}" ran twice.` });
    if (trial.run?.status !== "SUCCEEDED" || !isDeepStrictEqual(trial.run.output, expected.run.output)) {
      findings.push({
        kind: "lost_work",
        crash,
        message: `The run ${describe(trial)}, where without a crash it ${describe(expected)}.`,
      });
    } else if (!isDeepStrictEqual(trial.world, expected.world)) {
      const message = `The world is ${show(trial.world)}, where without a crash it is ${show(expected.world)}.`;
      const again =
        trial.ranAgain.size > 0 ? ` Check that these are idempotent: ${[...trial.ranAgain].join(", ")}.` : "";
      findings.push({ kind: "different_world", crash, message: message + again });
    }
  }
}

/** One run, with a crash at the given point if it gets that far. */
class Trial implements Fate {
  crash: string | undefined;
  run: Run | undefined;
  failure = "did not end in time";
  world: unknown;
  wasAsked = false;
  readonly repeated = new Set<string>();
  readonly ranAgain = new Set<string>();
  readonly #options: CrashTestOptions;
  #pointsLeft: number;
  /** What each call that was really made came to, by run and call. */
  readonly #outcomes = new Map<string, Promise<Answer>>();

  constructor(options: CrashTestOptions, point: number) {
    this.#options = options;
    this.#pointsLeft = point;
  }

  diesAt({ when, what }: Point): boolean {
    if (this.#pointsLeft-- !== 0) return false;
    this.crash = `${when} ${what}`;
    return true;
  }

  witness({ runId, call, name, effect }: EffectAttempt, outcome: Promise<unknown>): void {
    const key = JSON.stringify([runId, call]);
    if (this.#outcomes.has(key)) (effect === "write" ? this.repeated : this.ranAgain).add(name);
    this.#outcomes.set(
      key,
      outcome.then(
        (result) => ({ result }),
        (error) => ({ error: messageOf(error) }),
      ),
    );
  }

  async play(): Promise<this> {
    const { setup, input, onPending, timeoutMs = 10_000, ...given } = this.#options;
    const subject = await setup();
    const options = {
      agents: [subject.agent, ...(subject.agents ?? [])],
      store: memoryStore(),
      logLevel: "silent",
    } as const;
    for (let isOver = false; !isOver; ) {
      const mortal = await Mortal.start(options, this);
      const timer = setTimeout(() => mortal.runtime.close({ drainMs: 0 }), timeoutMs);
      // A caller that has lost its process asks again, under the same id.
      const asked = mortal.runtime.run(subject.agent, input, {
        ...given,
        id: RUN_ID,
        onPending: (pending, run) => this.#answer(pending, run, mortal.runtime),
      });
      const kept = asked.catch((error) => {
        if (error.code !== "RUNTIME_CLOSED") this.failure = `threw ${messageOf(error)}`;
      });
      this.run = (await Promise.race([kept, mortal.dead])) ?? undefined;
      clearTimeout(timer);
      if (!mortal.isDead) await mortal.runtime.close();
      isOver = !mortal.isDead;
      if (mortal.isDead) await mortal.dead;
    }
    this.world = await subject.observe?.();
    return this;
  }

  async #answer(pending: Pending, root: Run, runtime: Runtime): Promise<Answer | undefined> {
    const { onPending } = this.#options;
    if (pending.kind !== "outcome_unknown")
      return (await onPending?.(pending, root)) ?? (pending.kind === "approval" ? { approve: true } : undefined);
    this.wasAsked = true;
    // A pending id is the keys of the children on the way down, and then the call.
    const keys = pending.id.split("/");
    const call = keys.pop()?.replace(/:unknown-\d+$/, "");
    let run = root;
    for (const key of keys) run = await runtime.get(run.children?.find((child) => child.key === key)?.id ?? "");
    return this.#outcomes.get(JSON.stringify([run.id, call])) ?? { retry: true };
  }
}

function describe({ run, failure }: Trial): string {
  if (!run) return failure;
  if (run.status === "PAUSED")
    return `waits for ${run.pending.map(({ kind, tool }) => `${kind} for "${tool}"`).join(", ")}`;
  return run.status === "SUCCEEDED" ? `gave ${show(run.output)}` : `ended as ${run.status}: ${run.error?.message}`;
}

function show(value: unknown): string {
  return inspect(value, { depth: 4, breakLength: Number.POSITIVE_INFINITY, maxStringLength: 200 });
}
