import type { Run } from "../../../actors/index.ts";
import { isTroupeError } from "../../../machines/error.ts";
import { agentFollowedBy } from "../../features/memory/handover.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { askAbout, canAsk } from "./ask.ts";
import { exitCodeOfRun, exitCodeOfSignal } from "./exit.ts";
import { interruption } from "./interrupt.ts";
import { LiveView } from "./live-view.ts";
import { type Place, reportInterruption, reportOutcome } from "./outcome.ts";
import { note, oneLine, print, toJson } from "./terminal.ts";

/** Stays with a run until it ends, waits for someone who is not here, or is interrupted. Gives the exit code. */
export async function attend(runtime: Runtime, place: Place, begin: () => Promise<Run>): Promise<number> {
  const { id, flags } = place;
  const view = new LiveView();
  const stopWatching = flags.json ? undefined : watch(runtime, id, view);
  const over = new AbortController();

  const settle = async (): Promise<Run> => {
    const run = await begin();
    view.endLine();
    return canAsk() && !flags.json ? answerAtTerminal(runtime, run, view) : run;
  };
  const ending = await Promise.race([interruption(runtime, () => view.endLine(), over.signal), settle()]);

  if (typeof ending === "string") {
    // Draining would let the run start its next tool after the user has said stop.
    await runtime.close({ drainMs: 0 });
    view.endLine();
    await reportInterruption(place);
    return exitCodeOfSignal(ending);
  }
  stopWatching?.();
  over.abort();
  if (flags.json) print(toJson(ending));
  else {
    view.finish(ending);
    reportOutcome(ending, place);
  }
  return exitCodeOfRun(ending);
}

function watch(runtime: Runtime, id: string, view: LiveView): () => void {
  const others = new Set<string>();
  return runtime.on((event) => {
    const root = event.rootId ?? event.runId;
    if (root === id) return view.show(event);
    if (event.runId === id) return view.show({ ...event, rootId: undefined });
    if (others.has(root) || agentFollowedBy(event.path[0] ?? "") !== undefined) return;
    others.add(root);
    view.endLine();
    note(`Also continuing run ${oneLine(root)}, which was left unfinished.`, "dim");
  });
}

async function answerAtTerminal(runtime: Runtime, first: Run, view: LiveView): Promise<Run> {
  let run = first;
  for (let [pending] = run.pending; pending; [pending] = run.pending) {
    try {
      const answer = await askAbout(pending);
      if (!answer) return await runtime.get(run.id);
      run = await runtime.resume(run.id, { [pending.id]: answer });
    } catch (error) {
      // A mistyped answer is asked for again. If someone else has answered or cancelled, the run goes their way.
      if (!isTroupeError(error) || !["INVALID_ANSWER", "ALREADY_ANSWERED", "RUN_ENDED"].includes(error.code))
        throw error;
      note(oneLine(error.message), "red");
      run = await runtime.wait(run.id);
    }
    view.endLine();
  }
  return run;
}
