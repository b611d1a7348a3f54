import { isSettled } from "../../machines/run.ts";
import type { Entry } from "../journal/entries.ts";
import { createdOf } from "../journal/journal.ts";
import type { Presenter } from "../journal/presenter.ts";
import { type Run, toRun } from "../journal/run.ts";
import { RunState } from "../journal/run-state.ts";

export interface Notice {
  /** The same each time that this notice is sent. */
  readonly key: string;
  /** `waiting`: the run has paused with something new for a person to answer. */
  readonly type: "waiting" | "ended";
  /** As it was at that moment. */
  readonly run: Run;
}

/** It is called at least once for each notice, and again until it returns. */
export type Notify = (notice: Notice) => unknown;

const FOR_PEOPLE: ReadonlySet<string> = new Set(["approval", "input", "external", "outcome_unknown"]);

/** The ids of the pending items that need a person. */
export function questionsForPeople(state: RunState): string[] {
  return state.open().flatMap(({ question }) => (FOR_PEOPLE.has(question.kind) ? question.id : []));
}

/** The notice that a journal which ends with these entries calls for, if any. */
export function noticeAfter(id: string, entries: readonly Entry[], presenter: Presenter): Notice | undefined {
  const state = new RunState(id, createdOf(id, entries[0]));
  const told = new Set<string>();
  let hasNews = false;
  for (const entry of entries) {
    const { pauses } = state;
    state.apply(entry);
    if (state.pauses === pauses) continue;
    const { size } = told;
    for (const question of questionsForPeople(state)) told.add(question);
    hasNews = told.size > size;
  }
  const { stage } = state.standing;
  if (stage.final) return { key: `${id}:ended`, type: "ended", run: toRun(state, presenter) };
  if (!hasNews || !isSettled(stage)) return undefined;
  return { key: `${id}:waiting:${state.pauses}`, type: "waiting", run: toRun(state, presenter) };
}
