import { TroupeError } from "../../machines/error.ts";
import type { Entry, Question } from "../journal/entries.ts";
import { type Child, childsId, parentsId } from "../journal/family.ts";
import { PROGRESS_KEY, type RunState } from "../journal/run-state.ts";
import type { RunContext } from "../steps/run-context.ts";
import { hostOf } from "../steps/run-context.ts";

/** Limits on the tree as a whole. A model that was merely told of one would call again, at every level. */
export const ENDS_THE_TREE: ReadonlySet<string> = new Set(["DEPTH_LIMIT", "FAN_OUT_LIMIT"]);

/** Kept on a tree's highest run in this process, for as long as that run is here. */
const recursiveRuns = new WeakMap<RunState, number>();

/** Fails a run that may not start one more child. */
export function checkLimits(context: RunContext, agent: string): void {
  const { run } = context;
  const host = hostOf(context);
  const { path } = run;
  const { maxDepth, maxChildren, maxRecursiveRuns } = host.settings;
  const chain = (): string => [...path, agent].join(" → ");
  if (path.length > maxDepth) {
    const message = `Agents are nested deeper than the maxDepth of ${maxDepth}: ${chain()}. One of them may be calling itself.`;
    throw context.fail(new TroupeError("DEPTH_LIMIT", message));
  }
  if (run.family.children.size >= maxChildren) {
    const message = `"${path.at(-1)}" has made ${maxChildren} child runs, which is the maxChildren. Split the work, or raise it.`;
    throw context.fail(new TroupeError("FAN_OUT_LIMIT", message));
  }
  // Depth alone would let an agent that calls itself five times over make millions of runs.
  if (!path.includes(agent)) return;
  let top = run;
  for (let above: RunState | undefined = run; above; above = host.stateOf(above.created.parent?.id ?? "")) top = above;
  const made = recursiveRuns.get(top) ?? 0;
  if (made < maxRecursiveRuns) return void recursiveRuns.set(top, made + 1);
  const message = `Agents have called themselves more than the maxRecursiveRuns of ${maxRecursiveRuns} times, last as ${chain()}. Give them a way to stop, or raise it.`;
  throw context.fail(new TroupeError("FAN_OUT_LIMIT", message));
}

/** Passes up what a child has just stored, as far as its ancestors are in this process. */
export function tellAncestors(entry: Entry, child: RunState, contextOf: (id: string) => RunContext | undefined): void {
  const parentOf = ({ created }: RunState): RunContext | undefined => created.parent && contextOf(created.parent.id);
  const parent = parentOf(child);
  if (!parent) return;
  // First, so that a signal which is given back goes to the next question ahead of any later signal.
  if (child.hasWaits) passWithdrawals(parent, child, entry);
  if ("question" in entry) passQuestions(parent, child, [entry.question]);
  if ("questions" in entry) passQuestions(parent, child, entry.questions);
  if (entry.type !== "recorded" && entry.type !== "call.finished" && entry.type !== "task.finished") return;
  // A run that only waits would otherwise be taken for a crash loop, however far its children had got.
  for (let above: RunContext | undefined = parent; above; above = parentOf(above.run)) {
    if (above.run.recoveries > 0 && !above.isStopped)
      above.add({ type: "recorded", key: PROGRESS_KEY, value: child.id });
  }
}

/** At once, so that a question can be answered before the child pauses. */
function passQuestions(parent: RunContext, child: RunState, asked: readonly Question[]): void {
  const known = asKnownTo(parent, child);
  if (!known) return;
  const questions = asked
    // A fork begins with questions that are over, and one of those would take a signal.
    .filter(({ id }) => child.questions.has(id) && !child.isAnswered(id))
    .map((question) => ({ path: child.path, ...question, id: parentsId(known.key, question.id) }))
    .filter(({ id }) => !known.asked.has(id));
  if (questions.length > 0) parent.add({ type: "child.asked", child: known.key, questions });
}

/** At once, so that the root keeps no signal for a wait that is over. */
function passWithdrawals(parent: RunContext, child: RunState, entry: Entry): void {
  const known = asKnownTo(parent, child);
  if (!known) return;
  const withdrawn = withdrawnBy(entry, child, known)
    .map((id) => parentsId(known.key, id))
    .filter((id) => known.asked.has(id));
  if (withdrawn.length > 0)
    parent.add({ type: "child.asked", child: known.key, questions: [], closed: withdrawn, withdrawn });
}

/** Earlier withdrawals count too: a crash may have come between one and the parent's entry about it. */
function withdrawnBy(entry: Entry, child: RunState, { key, asked }: Child): string[] {
  const named = entry.type === "wait.withdrawn" ? entry.ids : entry.type === "child.asked" && entry.withdrawn;
  const earlier = child.waits.withdrawnAsOf(entry, () => Array.from(asked, (id) => childsId(key, id)));
  return [...new Set([...earlier, ...(named || [])])];
}

function asKnownTo(parent: RunContext, child: RunState): Child | undefined {
  const known = parent.run.family.children.get(child.created.parent?.key ?? "");
  return parent.isStopped || known?.id !== child.id ? undefined : known;
}
