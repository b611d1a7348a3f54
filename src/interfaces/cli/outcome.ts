import type { Pending, Run } from "../../../actors/index.ts";
import { describePending, describeUnknownEffects } from "./describe.ts";
import { noteMissingSecrets } from "./nats-flags.ts";
import { type StoreFlags, storeOptions, withStoredRun } from "./open.ts";
import { commandLine } from "./shell.ts";
import { note, oneLine, print, toJson } from "./terminal.ts";

/** All that another command needs to find a run and its agent. */
export interface Place {
  readonly file: string;
  readonly id: string;
  readonly flags: StoreFlags;
}

/** Says why a run gave no answer, and what to do next. */
export function reportOutcome(run: Run, place: Place): void {
  const name = `Run ${oneLine(run.id)}`;
  // A provider's words are in the message.
  if (run.error) note(`${name} ended as ${run.status} (${run.error.code}): ${oneLine(run.error.message)}`, "red");
  for (const effect of describeUnknownEffects(run)) note(effect, "yellow");
  if (run.status === "PAUSED") note(`\n${name} is paused and stored.`, "bold");
  for (const pending of run.pending) {
    note(`\n${describePending(pending)}`, "yellow");
    for (const [label, options] of waysToAnswer(pending)) note(`  ${label}:\n    ${resumeCommand(place, options)}`);
  }
  if (run.pending.length > 0) noteMissingSecrets(place.flags);
}

export async function reportInterruption(place: Place): Promise<void> {
  const { id, flags } = place;
  const run = await withStoredRun(flags, id, (runtime) => runtime.get(id));
  if (flags.json) return print(toJson(run));
  note(`\nInterrupted. Run ${oneLine(id)} is stored as ${run.status}.`, "bold");
  if (run.status === "RUNNING") note("The next process that runs its agent on this store will continue it.");
  note(`  To continue:\n    ${resumeCommand(place, [])}`);
  note(`  To cancel:\n    ${commandLine("cancel", [id], storeOptions(flags))}`);
  noteMissingSecrets(flags);
}

function resumeCommand({ file, id, flags }: Place, options: readonly string[]): string {
  const workers = flags.workers === undefined ? [] : ["--workers", flags.workers];
  return commandLine("resume", [file, id], [...storeOptions(flags), ...workers, ...options]);
}

/** Each names the pending item, so that a command pasted twice cannot answer the run's next question. */
function waysToAnswer({ id, kind }: Pending): [label: string, options: string[]][] {
  const answers = (answer: object): string[] => ["--answers", toJson({ [id]: answer })];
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
  }
}
