import { type RecordKey, type RunContext, type RunState, type RunView, recorded } from "../../../actors/index.ts";
import type { ErrorInfo } from "../../../machines/error.ts";
import type { AnswerState, CheckName } from "./options.ts";

export interface Reasoning {
  /** What was placed before the main call. */
  readonly steps: readonly string[];
  readonly error?: ErrorInfo;
}

/** Each from 0 to 1. */
export type Scores = Readonly<Record<"accuracy" | "completeness" | "relevance" | "clarity", number>>;

export interface Reflection {
  /** Of the answer that was kept. */
  readonly status: "passed" | "below_threshold" | "unscored";
  readonly scores?: Scores;
  readonly revisions: number;
  /** One for each answer that was scored, the first draft first. */
  readonly rounds: readonly { readonly scores: Scores; readonly feedback?: string }[];
  /** Why scoring or revising stopped early. */
  readonly error?: ErrorInfo;
}

export interface Finding {
  readonly check: CheckName;
  /** What is unsupported, as the answer had it. */
  readonly text?: string;
  readonly reason?: string;
  readonly action: "marked" | "removed" | "revised" | "kept";
}

export interface Verification {
  /** `unsupported`: a finding is in the answer, unmarked. `incomplete`: a check failed. */
  readonly status: "passed" | "edited" | "unsupported" | "incomplete";
  readonly checks: readonly { readonly name: CheckName; readonly found?: number; readonly error?: ErrorInfo }[];
  readonly findings: readonly Finding[];
}

/** What `reason`, `reflect` and `verify` have to say of a run's latest answer. */
export interface Reports {
  readonly reasoning?: Reasoning;
  readonly reflection?: Reflection;
  readonly verification?: Verification;
}

declare module "../../../actors/index.ts" {
  interface RunParts extends Reports {}
}

export const REPORTS_KEY: RecordKey<Reports> = "reports";

export const answersView: RunView = {
  part: { records: [REPORTS_KEY], of: ({ records }) => ({ ...structuredClone(records.get(REPORTS_KEY)) }) },
};

/** Why another run may give a better answer, if there is a reason. */
export function shortfallOf({ records }: RunState): string | undefined {
  const { reflection, verification } = records.get(REPORTS_KEY) ?? {};
  if (reflection && reflection.status !== "passed") return "gave an answer that did not pass its evaluator";
  const isUnverified = verification?.status === "incomplete" || verification?.status === "unsupported";
  return isUnverified ? "gave an answer that could not be verified" : undefined;
}

/** The fields of a report that may quote a draft. */
const QUOTING = new Set(["feedback", "text", "reason"]);
const WITHHELD = "The message is withheld, because the agent's answers are guarded.";

/** Puts a report on the run. Callers read it, so it must not hand them words that a guard would have kept back. */
export function report(reports: Reports, state: AnswerState, context: RunContext): void {
  const json = JSON.stringify(reports, (name, value) => {
    if (!state.withholdsText) return value;
    if (name === "steps") return [];
    if (name === "message") return WITHHELD;
    return QUOTING.has(name) ? undefined : value;
  });
  context.add(recorded(REPORTS_KEY, { ...context.run.records.get(REPORTS_KEY), ...JSON.parse(json) }));
}
