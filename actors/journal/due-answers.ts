import { onAnswer } from "../../machines/handlers.ts";
import { type Codec, type Entry, type Question, type SignalEntry, stamp } from "./entries.ts";
import type { RunState } from "./run-state.ts";

type DueAnswer = Extract<Entry, { type: "call.answered" }> & { readonly at: number };

/** A run that is at work ends its own sleeps. All else is the root's to settle, so that a race has one winner. */
function settledHere(state: RunState): Question[] {
  const isRoot = !state.created.parent;
  return state
    .open()
    .flatMap(({ question }) => (question.kind === "timer" || (isRoot && question.kind === "signal") ? question : []));
}

/** The earliest time at which the run has a wait to end. */
export function nextWakeAt(state: RunState): number {
  return settledHere(state).reduce((first, { wakeAt = first }) => Math.min(first, wakeAt), Number.POSITIVE_INFINITY);
}

/** The answers that the clock and the signals give by now, in the order in which they came, however late anyone looks. */
export function dueAnswers(state: RunState, codec: Codec, arriving?: SignalEntry): DueAnswer[] {
  const now = Date.now();
  const { signals, arrivals } = state.waits;
  const taken = new Map<string, number>();
  const due: DueAnswer[] = [];
  for (const { id, kind, tool: name, wakeAt = Number.POSITIVE_INFINITY } of settledHere(state)) {
    const queue = signals.get(name) ?? [];
    const place = taken.get(name) ?? 0;
    const last = arriving?.name === name && place === queue.length ? { ...arriving, number: arrivals } : undefined;
    const signal = kind === "signal" ? (queue[place] ?? last) : undefined;
    if (signal && signal.at <= wakeAt) {
      taken.set(name, place + 1);
      due.push({ type: "call.answered", id, answer: signal.answer, at: signal.at, signal: signal.number });
    } else if (wakeAt <= now) due.push({ type: "call.answered", id, answer: codec.encode({}, id), at: wakeAt });
  }
  return due.sort((a, b) => a.at - b.at);
}

/**
 * Puts the answers that are due before any that come only now, and wakes the run for them. Those that a child is
 * given go first, since its root has put them in order against the same timers.
 */
export function withDueAnswers(state: RunState, entries: readonly Entry[], codec: Codec): readonly Entry[] {
  const arriving = entries.find((entry) => entry.type === "signal.received");
  const given = new Set(entries.map((entry) => entry.type === "call.answered" && entry.id));
  const due = dueAnswers(state, codec, arriving).filter(({ id }) => !given.has(id));
  if (due.length === 0) return entries;
  const wake = !entries.some(({ type }) => type === "run.woken") && onAnswer(state.standing.stage);
  const goFirst = arriving || state.created.parent;
  return [...(goFirst ? [...entries, ...due] : [...due, ...entries]), ...(wake ? [stamp(wake)] : [])];
}
