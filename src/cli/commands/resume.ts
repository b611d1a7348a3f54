import { z } from "zod";
import type { Run } from "../../../actors/run.ts";
import { TroupeError } from "../../../machines/error.ts";
import type { Answer, Answers } from "../../tools/answers.ts";
import { validate } from "../../validate.ts";
import { loadAgent } from "../agent-file.ts";
import { attend } from "../attend.ts";
import { parseJson } from "../input.ts";
import { checkModel, type StoreFlags, withRuntime, withStoredRun } from "../open.ts";

/** Pending ids, or `true` for every approval that the run waits for. */
type Selection = readonly string[] | true;

interface ResumeFlags extends StoreFlags {
  readonly approve?: Selection;
  readonly reject?: Selection;
  readonly reason?: string;
  readonly answers?: string;
}

export async function main(file: string, id: string, flags: ResumeFlags): Promise<number> {
  const run = await withStoredRun(flags, id, (runtime) => runtime.get(id));
  const answers = answersOf(flags, run);
  const agent = await loadAgent(file, run.agent);
  checkModel(agent, run.model);
  return withRuntime(flags, [agent], (runtime) =>
    attend(runtime, { file, id, flags }, () => runtime.resume(id, answers)),
  );
}

function answersOf({ approve, reject, reason, answers = "{}" }: ResumeFlags, run: Run): Answers {
  if (reason !== undefined && !reject) throw new TroupeError("INVALID_OPTION", "--reason goes with --reject.");
  const written = validate(
    z.record(z.string(), z.any()),
    parseJson(answers, "--answers"),
    "INVALID_ANSWER",
    "--answers",
  );
  const all = new Map<string, Answer>(Object.entries(written));
  const add = (selection: Selection | undefined, answer: Answer): void => {
    for (const id of selection === true ? approvalsOf(run) : (selection ?? [])) {
      if (all.has(id)) throw new TroupeError("INVALID_ANSWER", `"${id}" is answered twice. Give it one answer.`);
      all.set(id, answer);
    }
  };
  add(approve, { approve: true });
  add(reject, { approve: false, reason });
  return Object.fromEntries(all);
}

function approvalsOf({ id, status, pending }: Run): string[] {
  const ids = pending.filter(({ kind }) => kind === "approval").map((approval) => approval.id);
  if (ids.length > 0) return ids;
  throw new TroupeError(
    "UNKNOWN_PENDING",
    `Run "${id}" is ${status} and waits for no approval. Resume it without --approve or --reject to see where it stands.`,
  );
}
