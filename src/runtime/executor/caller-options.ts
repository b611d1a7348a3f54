import { isSettledByRuntime, type Log, type Run, type Started } from "../../../actors/index.ts";
import { ignore, messageOf, TroupeError } from "../../../machines/error.ts";
import { onAbort } from "../../base/waiting.ts";
import type { Answer, Answers } from "../../tools/answers.ts";
import type { RunExecutor } from "./executor.ts";
import type { OnPending, RunOptions } from "./run-options.ts";

/** Whatever feeds a started run's stream. With `onPending`, it reads through pauses until it is told otherwise. */
interface StreamFeeder {
  stopAtPauses(): void;
  fail(error: unknown): void;
}

/** Sees to the options that stay in the caller's process, wherever the run is. */
export function applyCallerOptions(
  executor: RunExecutor,
  started: Started,
  { onPending, signal }: Pick<RunOptions, "onPending" | "signal">,
  reader: StreamFeeder | undefined,
  log: Log,
): Started {
  const { id, stored, events } = started;
  let { settled } = started;
  if (onPending) {
    const resume = (answers: Answers): Promise<Run> =>
      executor.answer({ id }, answers).then(() => executor.wait({ id }));
    settled = settled.then((first) => answerPauses(first, onPending, resume));
    settled.then(() => reader?.stopAtPauses()).catch(ignore);
  }
  if (signal) {
    let cancelled: Promise<Run | undefined> | undefined;
    const cancelRun = (): void => {
      // Until it is stored, the id may yet turn out to be someone else's. The caller hears of that from `settled`.
      cancelled = stored()
        .then(() => executor.cancel({ id }))
        .catch((error) => void log.debug({ runId: id, error: messageOf(error) }, "cannot cancel"));
    };
    if (signal.aborted) cancelRun();
    else {
      const forget = onAbort(signal, cancelRun);
      settled.then(forget, forget);
    }
    // A pause may be stored just ahead of the cancel. The caller must not be told to answer such a run.
    settled = settled.then(async (run) => (run.status === "PAUSED" && (await cancelled)) || run);
  }
  // A caller who never asks for the result has no use for its failure either.
  settled.catch(reader ? (error) => reader.fail(error) : ignore);
  return { id, stored, settled, events };
}

/** Answers a run's pauses for as long as `onPending` has answers. The run is stored as PAUSED while it is asked. */
async function answerPauses(
  first: Run,
  onPending: OnPending,
  resume: (answers: Answers) => Promise<Run>,
): Promise<Run> {
  const asked = new Set<string>();
  let run = first;
  for (;;) {
    const pending =
      run.status === "PAUSED"
        ? run.pending.find((item) => !asked.has(item.id) && !isSettledByRuntime(item))
        : undefined;
    if (!pending) return run;
    asked.add(pending.id);
    let answer: Answer | undefined;
    try {
      answer = await onPending(pending, run);
    } catch (cause) {
      const message = `onPending threw: ${messageOf(cause)}. Run "${run.id}" is still paused, and can be resumed.`;
      throw new TroupeError("HOOK_FAILED", message, { cause });
    }
    if (answer !== undefined) run = await resume({ [pending.id]: answer });
  }
}
