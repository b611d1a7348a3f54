import type { ErrorInfo } from "../../machines/error.ts";
import type { RunState } from "./run-state.ts";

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

export type CheckName = "urls" | "numbers" | "code" | "claims";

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

export const REPORTS_RECORD = "reports";

export function reportsOf({ records }: RunState): Reports | undefined {
  return records.get(REPORTS_RECORD) as Reports | undefined;
}
