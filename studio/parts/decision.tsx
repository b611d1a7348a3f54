import type { JSX } from "preact";
import type { Pending, Run, RunEvent } from "../../actors/index.ts";
import { get, readEvents, runPath } from "../api.ts";
import { isActive, linkTo, plainly, textOf } from "../format.ts";
import { POLL_MS, useLoad } from "../hooks.ts";
import { Value } from "./basics.tsx";

/** A busy run's events have no end, so they are read for this long, by when the stored ones have come. */
const CATCH_UP_MS = 500;

type Given = Partial<Record<"approve" | "args" | "reason" | "values" | "result" | "error" | "retry", unknown>>;

interface Story {
  readonly decision: string;
  readonly args?: unknown;
  readonly outcome?: string;
  readonly tone?: "succeeded" | "failed";
  readonly isOver: boolean;
}

/** One at a time, so that many notes take one connection between them. */
let reading: Promise<unknown> = Promise.resolve();

function storedEvents(run: Run): Promise<RunEvent[]> {
  const read = async (): Promise<RunEvent[]> => {
    const events: RunEvent[] = [];
    const isBusy = isActive(run) && run.status !== "PAUSED";
    const signal = AbortSignal.timeout(isBusy ? CATCH_UP_MS : CATCH_UP_MS * 20);
    await readEvents(run.id, signal, (event) => events.push(event)).catch((error) => {
      if (!isBusy || !signal.aborted) throw error;
    });
    return events;
  };
  const events = reading.then(read, read);
  reading = events;
  return events;
}

function verbOf({ approve, args, reason, values, error, retry }: Given): string {
  if (approve === true) return args === undefined ? "Approved" : "Approved with changes";
  if (approve === false) return reason ? `Rejected (${reason})` : "Rejected";
  if (retry) return "Ordered to run again";
  if (values) return "Filled in";
  return error === undefined ? "Given a result" : "Reported as not done";
}

function storyOf(item: Pending, run: Run, events: readonly RunEvent[]): Story {
  const isOver = !isActive(run);
  const ending = run.error && plainly(run.error.message);
  const answers = events
    .filter((event) => event.type === "tool.answered")
    .filter(({ pendingId }) => pendingId === item.id);
  const [answered] = answers;
  if (!answered)
    return isOver
      ? { decision: "Not answered.", outcome: ending, tone: "failed", isOver }
      : { decision: "No longer waiting.", isOver: run.status === "PAUSED" };

  const answer = answered.answer as Given;
  // A child tells of the answer too, but only its root knows who gave it.
  const by = answers.find((event) => event.by)?.by;
  // Where the run is redacted, a placeholder stands for the answer.
  const verb = typeof answer === "object" ? verbOf(answer) : "Answered";
  const told = { decision: `${verb}${by ? ` by ${by}` : ""}.`, args: answer.args };
  if (answer.approve === false || answer.error !== undefined) return { ...told, isOver: true };
  const asked = events.findLast(
    (event) => event.type === "tool.waiting" && event.pending.id === item.id && event.path.length === item.path.length,
  );
  for (const event of events.slice(events.indexOf(answered))) {
    if (asked?.type !== "tool.waiting" || event.runId !== asked.runId) continue;
    if (event.type === "tool.waiting" && event.callId === asked.callId && event.pending.id !== item.id)
      return event.pending.kind === "outcome_unknown"
        ? {
            ...told,
            outcome: "Then it gave no result, and may or may not have happened.",
            tone: "failed",
            isOver: true,
          }
        : { ...told, isOver: true };
    const end =
      event.type === "tool.finished" && event.callId === asked.callId
        ? { failed: event.isError, text: textOf(event.result) }
        : event.type === "task.finished" && event.task === item.tool
          ? { failed: event.status !== "succeeded", text: event.error?.message ?? event.status }
          : undefined;
    if (!end) continue;
    const outcome = `${end.failed ? "Then it failed" : "Result"}: ${end.text}`;
    return { ...told, outcome, tone: end.failed ? "failed" : "succeeded", isOver: true };
  }
  if (ending) return { ...told, outcome: `Then the run stopped: ${ending}`, tone: "failed", isOver };
  return { ...told, outcome: run.status === "RUNNING" ? "The run is going on…" : undefined, isOver };
}

interface Props {
  readonly runId: string;
  readonly item: Pending;
  /** The answer that this page has had stored, if any. */
  readonly own?: Given;
  /** This page tried to answer, and the question had been closed by then. */
  readonly wasLate?: boolean;
  readonly linked?: boolean;
}

/** Who decided what on a question that is no longer open, and what came of it. */
export function Decision({ runId, item, own, wasLate, linked }: Props): JSX.Element {
  const load = async (): Promise<Story> => {
    try {
      const run = await get<Run>(runPath(runId));
      return storyOf(item, run, await storedEvents(run));
    } catch (error) {
      if (!["UNKNOWN_RUN", "FORBIDDEN"].includes((error as { code: string }).code)) throw error;
      const outcome = "You may not read this run, so what came of it is not shown.";
      return {
        decision: own ? `${verbOf(own)} by you.` : "Answered by someone else, or expired.",
        outcome,
        isOver: true,
      };
    }
  };
  const { data: story, error } = useLoad(`${item.id} ${Boolean(own)}`, load, POLL_MS, ({ isOver }) => isOver);
  const args = story?.args ?? item.args;
  return (
    <div class={`decision ${story?.tone ?? ""}`} role="status">
      {wasLate && <p class="problem">Your answer came too late, and was not used.</p>}
      <p>
        <code>{item.tool}</code> <strong>{story?.decision ?? (own ? `${verbOf(own)}.` : "No longer waiting.")}</strong>{" "}
        {linked && <a href={linkTo(runId)}>open run</a>}
      </p>
      {textOf(args) !== "{}" && <Value value={textOf(args)} code />}
      <Value value={story?.outcome ?? error?.message ?? ""} />
    </div>
  );
}
