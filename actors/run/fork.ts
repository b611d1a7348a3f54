import { TroupeError } from "../../machines/error.ts";
import { firstRunOf } from "../effects/unknown.ts";
import type { Entry } from "../journal/entries.ts";
import { createdOf } from "../journal/journal.ts";
import { RunState } from "../journal/run-state.ts";
import { waitNameOf } from "../journal/waits.ts";

/**
 * The entries with which a fork of a run begins: the work of its first `upTo` entries. A call that had started by
 * then comes with whatever became of it. One that had not comes without its approval, which was for the old run.
 */
export function inheritedEntries(id: string, stored: readonly Entry[], upTo: number, repeatEffects: boolean): Entry[] {
  const isSound = soundnessIn(stored);
  const journal = stored.filter(isSound);
  const length = stored.slice(0, upTo).filter(isSound).length;
  const origin = new RunState(id, createdOf(id, journal[0]));
  const begun = new Set<string>();
  for (const [index, entry] of journal.entries()) {
    origin.apply(entry);
    if (index < length && (entry.type === "call.started" || entry.type === "call.finished")) begun.add(entry.call);
  }
  // An external call starts when it is handed out. Without an answer it has nothing to come with.
  for (const entry of journal.slice(0, length)) {
    if (entry.type !== "call.waiting" || entry.question.kind !== "external") continue;
    if (origin.questions.get(entry.question.id)?.answer !== undefined) begun.add(entry.call);
  }
  // A task that failed or was withdrawn is run again. If it may have happened, its ledger holds it back.
  // A workflow that went on from a failure or an approval must take the same turn again.
  const lastBegun = journal.findLastIndex(
    ({ type }, index) => index < length && (type === "task.started" || type === "wait.started"),
  );
  const actedOn = origin.created.isWorkflow ? journal.slice(0, Math.max(lastBegun, 0)) : [];
  const caught = new Set(actedOn.flatMap((entry) => (entry.type === "task.finished" ? entry.task : [])));
  const waits = keptWaits(origin, journal.slice(0, length), actedOn.length);
  const failedTasks = new Set(
    [...origin.tasks.ended]
      .filter(([task, { status, hasRun }]) => (status === "failed" && !caught.has(task)) || hasRun === false)
      .map(([task]) => task),
  );
  if (!repeatEffects) checkNothingRepeats(origin, journal, begun, length);
  for (const task of failedTasks) begun.delete(task);
  const signals = unreceivedSignals(origin, journal, length, waits, begun);
  const early = new Set(journal.slice(0, length).flatMap((entry) => (entry.type === "task.started" ? entry.task : [])));

  const work = journal.flatMap((entry, index): Entry[] => {
    switch (entry.type) {
      case "recorded":
        // What the old run's model calls cost is not the fork's usage.
        return index < length ? [{ type: "recorded", key: entry.key, value: entry.value }] : [];
      case "discarded":
      case "run.steered":
        return index < length ? [entry] : [];
      case "signal.received":
        return signals.has(entry) ? [entry] : [];
      case "call.started":
        return begun.has(entry.call) ? [{ ...entry, firstRun: entry.firstRun ?? id }] : [];
      case "call.keyed":
      case "call.ruled":
      case "call.waiting":
      case "call.finished":
        return begun.has(entry.call) ? [entry] : [];
      case "call.answered":
        if (waits.has(entry.id)) return [{ ...entry, id: waitNameOf(entry.id), signal: undefined }];
        return begun.has(origin.questions.get(entry.id)?.call ?? "") && !origin.questions.get(entry.id)?.isWait
          ? [entry]
          : [];
      case "wait.started":
        return waits.has(entry.question.id)
          ? [{ ...entry, question: { ...entry.question, id: waitNameOf(entry.question.id) } }]
          : [];
      case "wait.ended":
        return waits.has(entry.id) ? [{ ...entry, id: waitNameOf(entry.id) }] : [];
      case "task.started":
        return index < length && !failedTasks.has(entry.task) ? [entry] : [];
      case "task.finished":
        if (caught.has(entry.task)) return [entry];
        if (entry.status === "failed" || entry.status === "cancelled") return [];
        // A task that fans out has no value of its own, and is over only if its items are.
        return index < length || (early.has(entry.task) && entry.value !== undefined) ? [entry] : [];
      case "child.started":
        // The child may have done things too, so the fork's is a fork of it.
        return index < length
          ? [{ type: "child.inherited", child: entry.child, origin: entry.id, repeatEffects, request: entry.request }]
          : [];
      case "child.inherited":
        return [{ ...entry, repeatEffects }];
      default:
        return [];
    }
  });
  const kept = [...sharedCalls(journal, length)].filter(
    (call) => !repeatEffects || (begun.has(call) && origin.effects.inherited.has(call)),
  );
  const identities = kept.map((call): Entry => {
    const isRefused = origin.tasks.ended.get(call)?.status === "failed";
    const keepsKey = !isRefused && (origin.effects.inherited.get(call)?.keepsKey ?? true);
    return { type: "call.inherited", call, firstRun: firstRunOf(origin, call), keepsKey };
  });
  // After the replies that led to them, so that a fork of this fork from before a reply drops its calls too.
  return [...work, ...identities];
}

/** The ids of the questions that a fork keeps: those of waits that were over, and timers, whose time stands. */
function keptWaits(origin: RunState, kept: readonly Entry[], actedOn: number): Set<string> {
  const latest = new Map<string, string>();
  for (const [index, entry] of kept.entries()) {
    // A timer with a reason is the wait before a retry, and a fork counts its retries anew.
    if (entry.type === "wait.started" && entry.question.kind === "timer" && !entry.question.reason)
      latest.set(waitNameOf(entry.question.id), entry.question.id);
    if (entry.type !== "wait.ended" || entry.refusal) continue;
    const isApproval = origin.waits.byName.get(waitNameOf(entry.id))?.question.kind === "approval";
    if (!isApproval || index < actedOn) latest.set(waitNameOf(entry.id), entry.id);
  }
  return new Set(latest.values());
}

/** Of the signals that had come by then, those that no work which the fork keeps has received. Nobody will send them again. */
function unreceivedSignals(
  origin: RunState,
  journal: readonly Entry[],
  length: number,
  keptWaits: ReadonlySet<string>,
  begun: ReadonlySet<string>,
): Set<Entry> {
  const kept = journal.slice(0, length);
  const children = new Set(kept.flatMap((entry) => (entry.type === "child.started" ? entry.child : [])));
  const isKept = (id: string): boolean => {
    const wait = origin.waits.byName.get(waitNameOf(id));
    if (!wait) return children.has(id.split("/", 1)[0] as string);
    return keptWaits.has(id) || (wait.order !== undefined && wait.question.id === id && begun.has(wait.call));
  };
  // A signal that was given back has gone to several questions, of which the last counts.
  const takers = new Map(
    journal.flatMap((entry) => (entry.type === "call.answered" ? [[entry.signal, entry.id]] : [])),
  );
  for (const { number } of [...origin.waits.signals.values()].flat()) takers.delete(number);
  const signals = kept.filter(({ type }) => type === "signal.received");
  return new Set(signals.filter((_, number) => !takers.has(number) || !isKept(takers.get(number) as string)));
}

/** An owner that has yet to hear that its run is stopping takes its children's cancellation for their outcome, and goes on. */
function soundnessIn(journal: readonly Entry[]): (entry: Entry, index: number) => boolean {
  const stoppedAt = journal.findIndex(({ type }) => type === "run.stopping");
  const parents = new Set(journal.flatMap((entry) => (entry.type === "child.started" ? entry.child : [])));
  return (entry, index) => {
    if (stoppedAt < 0 || index < stoppedAt) return true;
    if (entry.type === "call.finished") return !parents.has(entry.call);
    return entry.type === "task.finished" ? !parents.has(entry.task) : entry.type !== "recorded";
  };
}

/**
 * The unfinished calls that the fork will make as its origin would have: those that had been asked about or started,
 * up to the first reply that the fork does not keep. A finished call needs no identity, since it comes with its result.
 */
function sharedCalls(journal: readonly Entry[], length: number): Set<string> {
  const calls = new Set<string>();
  for (const [index, entry] of journal.entries()) {
    if (index >= length && entry.type === "recorded" && entry.key.startsWith("reply:")) break;
    if (entry.type === "call.waiting" || entry.type === "call.lost" || entry.type === "call.inherited")
      calls.add(entry.call);
    else if (entry.type === "call.started" && entry.effect !== "read") calls.add(entry.call);
    else if (index < length && entry.type === "call.finished") calls.delete(entry.call);
    else if (index < length && entry.type === "task.finished" && entry.status === "succeeded") calls.delete(entry.task);
  }
  return calls;
}

function checkNothingRepeats(
  origin: RunState,
  journal: readonly Entry[],
  begun: ReadonlySet<string>,
  length: number,
): void {
  const refuse = (reason: string): TroupeError =>
    new TroupeError("FORK_REPEATS_EFFECTS", `Run "${origin.id}" ${reason}, or pass repeatEffects: true.`);
  if (!origin.standing.stage.final)
    throw refuse("is still going or paused, so it and a fork could both do the same thing. Wait for it or cancel it");
  for (const { call, question, fromChild, answer } of origin.questions.values()) {
    if (question.kind !== "external" || question.effect === "read") continue;
    if (begun.has(call) && (!fromChild || answer !== undefined)) continue;
    throw refuse(`handed "${question.tool}" to its caller, and a fork would do so again. Fork from after its result`);
  }
  for (const entry of journal) {
    if (entry.type !== "call.started" || entry.effect === "read") continue;
    if (origin.tasks.ended.get(entry.call)?.hasRun)
      throw refuse(
        `ran "${entry.call}" but could not store its result, and a fork would run it again. Start a new run`,
      );
  }
  for (const entry of journal.slice(length)) {
    if (entry.type === "child.started")
      throw refuse(
        `started "${entry.agent}" after that point, and a fork could repeat what that did. Fork from a later point`,
      );
    if (entry.type !== "call.started" || entry.effect === "read" || begun.has(entry.call)) continue;
    throw refuse(`called "${entry.tool}" after that point, and a fork could do so again. Fork from a later point`);
  }
}
