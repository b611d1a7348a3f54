import { isSettledByRuntime, type Pending, type Run } from "../../../../actors/index.ts";
import { isTroupeError } from "../../../../machines/error.ts";
import { agentFollowedBy } from "../../../features/memory/handover.ts";
import type { Runtime } from "../../../runtime/runtime.ts";
import { type RuntimeFlags, withStoredRun } from "../project/open.ts";
import { noteMissingSecrets, storeArguments } from "../project/store-flags.ts";
import { askAbout, canAsk } from "../terminal/ask.ts";
import { commandLine } from "../terminal/command-line.ts";
import { describePending, describeUnknownEffects } from "../terminal/describe.ts";
import { exitCodeOfRun, exitCodeOfSignal } from "../terminal/exit.ts";
import { LiveView } from "../terminal/live-view.ts";
import { jsonLine, note, oneLine, print } from "../terminal/output.ts";
import { whenInterrupted } from "../terminal/signals.ts";

/** Stays with a run until it ends, waits for someone who is not here, or is interrupted. Gives the exit code. */
export async function followRun(runtime: Runtime, location: RunLocation, begin: () => Promise<Run>): Promise<number> {
  const { id, flags } = location;
  const view = new LiveView();
  const stopWatching = flags.json ? undefined : watch(runtime, id, view);
  const finished = new AbortController();

  const settle = async (): Promise<Run> => {
    const run = await begin();
    view.endLine();
    return canAsk() && !flags.json ? answerAtTerminal(runtime, run, view) : run;
  };
  const ending = await Promise.race([whenInterrupted(runtime, () => view.endLine(), finished.signal), settle()]);

  if (typeof ending === "string") {
    // Draining would let the run start its next tool after the user has said stop.
    await runtime.close({ drainMs: 0 });
    view.endLine();
    await reportInterruption(location);
    return exitCodeOfSignal(ending);
  }
  stopWatching?.();
  finished.abort();
  if (flags.json) print(jsonLine(ending));
  else {
    view.finish(ending);
    reportOutcome(ending, location);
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

function nextQuestion({ pending }: Run): Pending | undefined {
  return pending.find((item) => !isSettledByRuntime(item));
}

async function answerAtTerminal(runtime: Runtime, first: Run, view: LiveView): Promise<Run> {
  let run = first;
  for (let pending = nextQuestion(run); pending; pending = nextQuestion(run)) {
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

/** All that another command needs to find a run and its agent. */
interface RunLocation {
  readonly file: string;
  readonly id: string;
  readonly flags: RuntimeFlags;
}

/** Says why a run gave no answer, and what to do next. */
function reportOutcome(run: Run, location: RunLocation): void {
  const name = `Run ${oneLine(run.id)}`;
  // A provider's words are in the message.
  if (run.error) note(`${name} ended as ${run.status} (${run.error.code}): ${oneLine(run.error.message)}`, "red");
  for (const effect of describeUnknownEffects(run)) note(effect, "yellow");
  if (run.status === "PAUSED") note(`\n${name} is paused and stored.`, "bold");
  for (const pending of run.pending) {
    note(`\n${describePending(pending)}`, "yellow");
    for (const [label, options] of waysToAnswer(pending)) note(`  ${label}:\n    ${resumeLine(location, options)}`);
    if (pending.kind === "signal")
      note(
        `  To send it, with any data as JSON:\n    ${commandLine("signal", [run.id, pending.tool], storeArguments(location.flags))}`,
      );
  }
  if (run.pending.some(isSettledByRuntime))
    note(
      `\nIt goes on only while a process has its code, such as:\n    ${commandLine("worker", [location.file], storeArguments(location.flags))}`,
    );
  if (run.pending.length > 0) noteMissingSecrets(location.flags);
}

async function reportInterruption(location: RunLocation): Promise<void> {
  const { id, flags } = location;
  const run = await withStoredRun(flags, id, "read", (runtime) => runtime.get(id));
  if (flags.json) return print(jsonLine(run));
  note(`\nInterrupted. Run ${oneLine(id)} is stored as ${run.status}.`, "bold");
  if (run.status === "RUNNING") note("The next process that runs its agent on this store will continue it.");
  note(`  To continue:\n    ${resumeLine(location, [])}`);
  note(`  To cancel:\n    ${commandLine("cancel", [id], storeArguments(flags))}`);
  noteMissingSecrets(flags);
}

function resumeLine({ file, id, flags }: RunLocation, options: readonly string[]): string {
  const workers = flags.workers === undefined ? [] : ["--workers", flags.workers];
  return commandLine("resume", [file, id], [...storeArguments(flags), ...workers, ...options]);
}

/** Each names the pending item, so that a command pasted twice cannot answer the run's next question. */
function waysToAnswer({ id, kind }: Pending): [label: string, options: string[]][] {
  const answers = (answer: object): string[] => ["--answers", jsonLine({ [id]: answer })];
  switch (kind) {
    case "approval":
      return [
        ["To approve", ["--approve", id]],
        ["To reject", ["--reject", id]],
      ];
    case "outcome_unknown":
      return [
        ["If it happened", answers({ result: "Done." })],
        ["If it did not, to run it again", answers({ retry: true })],
        ["If it did not, to give it up", answers({ error: "It did not happen." })],
      ];
    case "input":
      return [["Fill in the values", ["--for", id, "--values", "{}"]]];
    case "external":
      return [
        ["Fill in the result", ["--for", id, "--result", ""]],
        ["Or why there is none", ["--for", id, "--error", ""]],
      ];
    default:
      return [];
  }
}
