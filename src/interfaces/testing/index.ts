export {
  type CrashFinding,
  type CrashReport,
  crashTest,
} from "./crash-test.ts";
export type { CrashSubject, CrashTestOptions } from "./crash-trial.ts";
export type { MadeCall } from "./evals/calls.ts";
export type { KnownAnswer, KnownCall, KnownSteer, StandIns } from "./evals/case-run.ts";
export { type EvalCase, type EvalOptions, type EvalReport, type EvalResult, evaluate } from "./evals/evaluate.ts";
export { type ReplayOptions, type ReplayReport, type ReplayResult, type ReplaySide, replay } from "./evals/replay.ts";
export type { CallChange } from "./evals/replay-run.ts";
export { type Scored, type Scorer, scorers } from "./evals/scorers.ts";
export type { PairedDifference } from "./evals/statistics.ts";
export { type RecordingOptions, recordedModel } from "./recorded-model.ts";
export {
  type ScriptedModel,
  type ScriptedReply,
  type ScriptedToolCall,
  type ScriptedTurn,
  type ScriptFunction,
  scriptedModel,
} from "./scripted-model.ts";
export { storeContract } from "./store-contract.ts";
