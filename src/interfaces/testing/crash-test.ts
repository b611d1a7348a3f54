import { inspect, isDeepStrictEqual } from "node:util";
import { TroupeError } from "../../../machines/error.ts";
import { type CrashTestOptions, CrashTrial } from "./crash-trial.ts";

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

/** What a call may throw after its effect: an error that tells of a loss, and one that does not. */
const ERRORS = ["The request timed out.", "The receipt could not be sent."];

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

function describe({ run, failure }: CrashTrial): string {
  if (!run) return failure;
  if (run.status === "PAUSED")
    return `waits for ${run.pending.map(({ kind, tool }) => `${kind} for "${tool}"`).join(", ")}`;
  return run.status === "SUCCEEDED" ? `gave ${show(run.output)}` : `ended as ${run.status}: ${run.error?.message}`;
}

function show(value: unknown): string {
  return inspect(value, { depth: 4, breakLength: Number.POSITIVE_INFINITY, maxStringLength: 200 });
}
