import type { Pending, Run } from "../../actors/index.ts";
import { messageOf, TroupeError } from "../../machines/error.ts";
import type { Answer, Answers } from "../tools/answers.ts";

/** Gives the answer to one pending item, or nothing to leave it open. It is asked once for each. */
export type OnPending = (pending: Pending, run: Run) => Answer | undefined | Promise<Answer | undefined>;

/** Answers a run's pauses for as long as `onPending` has answers. The run is stored as PAUSED while it is asked. */
export async function answerPauses(
  first: Run,
  onPending: OnPending,
  resume: (answers: Answers) => Promise<Run>,
): Promise<Run> {
  const asked = new Set<string>();
  let run = first;
  for (;;) {
    const pending = run.status === "PAUSED" ? run.pending.find(({ id }) => !asked.has(id)) : undefined;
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
