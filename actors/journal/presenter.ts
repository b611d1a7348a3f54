// What features give the actors, so that these can show a run without knowing what its features have stored.

import type { ErrorInfo } from "../../machines/error.ts";
import type { Codec, Encoded, FeatureEntries, RecordKey } from "./entries.ts";
import type { RunState } from "./run-state.ts";

/** Features add their own fields of the `Run` here. */
// biome-ignore lint/suspicious/noEmptyInterface: features augment it.
export interface RunParts {}

/** Features add the events that tell of their records here, by type. */
// biome-ignore lint/suspicious/noEmptyInterface: features augment it.
export interface FeatureEvents {}

/** What one feature shows of a run. It goes by the journal alone, so it needs no agent. */
export interface RunView {
  /** Its part of the `Run`, for a run that has one of `records`. `earlier` has the parts of the views before it. */
  readonly part?: { readonly records: readonly string[]; of(run: RunState, earlier: RunParts): RunParts };
  /** Its entries' types, and the level at which each is logged. */
  readonly entries?: { readonly [Type in keyof FeatureEntries]?: "info" | "debug" };
  /** The event that tells that a record has been set. */
  readonly announces?: { readonly record: string; eventOf(value: unknown): FeatureEvents[keyof FeatureEvents] };
}

/** A redacted run's journal holds text that nobody may be shown: not callers, readers of events, logs or traces. */
export interface Redaction {
  /** The record of the input as it may be shown. A run that has it is redacted, even if it was not so from its start. */
  readonly input: RecordKey<Encoded>;
  /** An error as it may be shown. */
  error(error: ErrorInfo): ErrorInfo;
}

export interface Presenter {
  readonly codec: Codec;
  readonly views: readonly RunView[];
  readonly redaction: Redaction;
}

export const WITHHELD = "(withheld)";
