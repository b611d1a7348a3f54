import {
  childsId,
  createdOf,
  type Entry,
  isRedacted,
  isSettledByRuntime,
  type PendingKind,
  type Question,
  RunState,
  resultOf,
  type Supervisor,
  WITHHELD,
} from "../../../actors/index.ts";
import { codec } from "../../base/codec.ts";
import { redaction } from "../../features/safety/redaction.ts";

export const VERDICTS = ["approved", "edited", "rejected", "retried", "filled", "done", "not_done"] as const;
export const OUTCOMES = ["succeeded", "failed", "unknown"] as const;

/** A question that was put to a person, what they answered, and what came of the call. */
export interface Decision {
  /** That of the pending item. */
  readonly id: string;
  readonly kind: PendingKind;
  readonly tool: string;
  /** As they were approved. Absent if they were edited in a run whose answers policies may withhold. */
  args?: unknown;
  /** Absent if there has been no answer. */
  verdict?: (typeof VERDICTS)[number];
  by?: string | undefined;
  /** In ISO form. */
  at?: string;
  /** For a rejection. */
  reason?: string | undefined;
  /** Absent while the call goes on, and for one that a remote agent makes. */
  outcome?: (typeof OUTCOMES)[number] | undefined;
  /** What the call gave, or its error. */
  result?: unknown;
}

type Answer = Partial<Record<"approve" | "args" | "values" | "error" | "retry", unknown>> & { reason?: string };

/** Those of a run and of the runs below it, in the order in which they were asked. */
export async function decisionsOf(id: string, supervisor: Supervisor): Promise<Decision[]> {
  const { entries } = await supervisor.rejections.read(id, 0);
  const state = new RunState(id, createdOf(id, entries[0]));
  const decisions = new Map<string, Decision>();
  /** By call, or by a child's key: those that have been answered, and have no outcome yet. */
  const answered = new Map<string, Decision[]>();
  for (const entry of entries) {
    state.apply(entry);
    for (const { id, kind, tool, args } of questionsIn(entry))
      if (!isSettledByRuntime({ kind })) decisions.set(id, { id, kind, tool, args: codec.decode(args) });
    const ending = endingIn(entry);
    if (ending) {
      const [call, outcome] = ending;
      for (const decision of answered.get(call) ?? []) Object.assign(decision, outcome);
      answered.delete(call);
    }
    if (entry.type !== "call.answered") continue;
    const decision = decisions.get(entry.id);
    const asked = state.questions.get(entry.id);
    if (!decision || !asked) continue;
    const answer = codec.decode(entry.answer) as Answer;
    const isShown = !isRedacted(state, redaction);
    Object.assign(decision, { verdict: verdictOf(answer), by: entry.by, at: new Date(state.latestAt).toISOString() });
    if (answer.args !== undefined) decision.args = isShown ? answer.args : undefined;
    if (isShown) decision.reason = answer.reason;
    // A wait is no call of its own, and a child's question may come through a call that does much else.
    if (!asked.isWait && !asked.fromChild) answered.set(asked.call, [...(answered.get(asked.call) ?? []), decision]);
  }
  // A call that was under way when its run ended has no entry for its end.
  for (const { call } of state.standing.stage.final ? state.openEffects() : [])
    for (const decision of answered.get(call) ?? []) decision.outcome = "unknown";
  await addChildrensOutcomes([...decisions.values()], state, supervisor);
  return [...decisions.values()];
}

/** Only the root knows who answered, and only the child what came of it. */
async function addChildrensOutcomes(decisions: Decision[], state: RunState, supervisor: Supervisor): Promise<void> {
  const byChild = new Map<string, Map<string, Decision>>();
  for (const decision of decisions) {
    const asked = state.questions.get(decision.id);
    const child = decision.verdict && asked?.fromChild && state.family.children.get(asked.call);
    if (!child || child.isRemote) continue;
    byChild.set(child.id, (byChild.get(child.id) ?? new Map()).set(childsId(child.key, decision.id), decision));
  }
  for (const [child, passedDown] of byChild)
    for (const { id, outcome, result } of await decisionsOf(child, supervisor))
      Object.assign(passedDown.get(id) ?? {}, { outcome, result });
}

function questionsIn(entry: Entry): readonly Question[] {
  if (entry.type === "child.asked") return entry.questions;
  const asks = entry.type === "call.waiting" || entry.type === "call.lost" || entry.type === "wait.started";
  return asks ? [entry.question] : [];
}

function endingIn(entry: Entry): [call: string, Pick<Decision, "outcome" | "result">] | undefined {
  switch (entry.type) {
    case "call.lost":
      return [entry.call, { outcome: "unknown" }];
    case "call.finished": {
      const result = entry.withheld ? WITHHELD : resultOf(entry.result, codec);
      const { isUnknown, isError } = entry.result;
      return [entry.call, { outcome: isUnknown ? "unknown" : isError ? "failed" : "succeeded", result }];
    }
    case "task.finished": {
      const { task, status, isUnknown, hasRun, error } = entry;
      const mayHaveHappened = isUnknown || (status === "cancelled" && hasRun !== false);
      const outcome = mayHaveHappened ? "unknown" : status === "succeeded" ? status : "failed";
      return [task, { outcome, result: error?.message }];
    }
    default:
      return undefined;
  }
}

function verdictOf({ approve, args, values, error, retry }: Answer): Decision["verdict"] {
  if (approve !== undefined) return approve ? (args === undefined ? "approved" : "edited") : "rejected";
  if (retry) return "retried";
  if (values !== undefined) return "filled";
  return error === undefined ? "done" : "not_done";
}
