// What a store indexes of a run. It goes with each append that changes it.

import { type Encoded, type Entry, isSettledByRuntime, type Question } from "./entries.ts";
import type { Redaction } from "./presenter.ts";
import { isForParentOnly, storedShownInput } from "./run.ts";
import type { RunState } from "./run-state.ts";
import { advance, NEW_STANDING, rankOf, type Standing } from "./standing.ts";
import type { Summary } from "./store.ts";

export function summaryOf(state: RunState, stored: Standing, redaction: Redaction | undefined): Summary {
  return toSummary(state, stored, needsPerson(state, []), redaction && shownOf(state, state.output, redaction));
}

/** Nothing if the batch leaves the summary as it is. `stored` is absent for a run's first batch. */
export function summaryAfter(
  batch: readonly Entry[],
  state: RunState,
  stored: Standing | undefined,
  redaction: Redaction | undefined,
): Summary | undefined {
  let standing = stored ?? NEW_STANDING;
  let showsMore = !stored;
  let { output } = state;
  /** The entries that may leave a run in need of a person, or end that need, while its standing stays the same. */
  const asking: Entry[] = [];
  for (const entry of batch) {
    switch (entry.type) {
      case "step.skipped":
        continue;
      case "recorded":
        showsMore ||= entry.key === redaction?.input;
        continue;
      case "run.succeeded":
      case "run.failed":
        showsMore = true;
        output = state.output === undefined ? entry.output : output;
        break;
      case "call.waiting":
      case "call.lost":
      case "call.answered":
      case "child.asked":
      case "wait.started":
        if (!state.created.parent) asking.push(entry);
    }
    standing = advance(standing, entry);
  }
  if (standing === stored && !showsMore && asking.length === 0) return undefined;
  const shown = showsMore && redaction ? shownOf(state, output, redaction) : undefined;
  return toSummary(state, standing, needsPerson(state, asking), shown);
}

/** What is decided is not in the state yet. A question that it closes in some other way counts until the next summary. */
function needsPerson(state: RunState, batch: readonly Entry[]): boolean {
  if (state.created.parent || (state.questions.size === 0 && batch.length === 0)) return false;
  const questions: Question[] = state.open().map(({ question }) => question);
  const answered: string[] = [];
  for (const entry of batch) {
    if (entry.type === "call.answered") answered.push(entry.id);
    else if (entry.type === "child.asked") questions.push(...entry.questions);
    else if (entry.type === "call.waiting" || entry.type === "call.lost") questions.push(entry.question);
  }
  return questions.some((question) => !isSettledByRuntime(question) && !answered.includes(question.id));
}

/** The input and the output, as far as they may be found by their words. */
function shownOf(state: RunState, output: Encoded | undefined, redaction: Redaction): Encoded[] {
  const input = storedShownInput(state, redaction);
  if (output === undefined || isForParentOnly(state)) return input === undefined ? [] : [input];
  return input === undefined ? [output] : [input, output];
}

function toSummary(
  { created }: RunState,
  { stage, owner, dueAt }: Standing,
  isWaiting: boolean,
  shown: Encoded[] | undefined,
): Summary {
  const { at, sessionId, agent, version, tenantId, userId, priority, deadline, parent, forkOf } = created;
  const isChild = parent !== undefined;
  // Work that has begun goes before new runs. Otherwise every waiting parent would free a slot for one more parent.
  const isNew = !isChild && (stage.name === "PENDING" || stage.name === "READY");
  const rank = dueAt === undefined ? undefined : rankOf(priority, deadline, tenantId) + (isNew ? "1" : "0");
  return {
    kind: "run",
    agent,
    version,
    tenantId,
    userId,
    priority,
    isChild,
    sessionId,
    forkOf: forkOf?.id,
    createdAt: at,
    isWaiting: isWaiting && !stage.final,
    shown,
    status: stage.name,
    ended: stage.final,
    owner,
    dueAt,
    rank,
  };
}
