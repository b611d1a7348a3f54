import { z } from "zod";
import type { Pending, Run } from "../../../../actors/index.ts";
import { TroupeError } from "../../../../machines/error.ts";
import { validate } from "../../../base/validate.ts";
import { agentFollowedBy } from "../../../features/memory/handover.ts";
import type { Answer, Answers } from "../../../tools/answers.ts";
import { loadVersions } from "../project/agent-file.ts";
import { checkedAgents } from "../project/check-models.ts";
import { type RuntimeFlags, withRuntime, withStoredRun } from "../project/open.ts";
import { parseJson } from "../terminal/input.ts";
import { followRun } from "./follow-run.ts";

/** Pending ids, or `true` for every approval that the run waits for. */
type Selection = readonly string[] | true;

interface ResumeFlags extends RuntimeFlags {
  readonly approve?: Selection;
  readonly reject?: Selection;
  readonly reason?: string;
  readonly values?: string;
  readonly result?: string;
  readonly error?: string;
  readonly for?: string;
  readonly answers?: string;
}

export async function resumeCommand(file: string, id: string, flags: ResumeFlags): Promise<number> {
  const run = await withStoredRun(flags, id, "read", (runtime) => runtime.get(id));
  const answers = answersOf(flags, run);
  const versions = await loadVersions(file, agentFollowedBy(run.agent) ?? run.agent);
  const agents = await checkedAgents(file, versions, flags, run.model);
  return withRuntime(flags, { agents, file }, (runtime) =>
    followRun(runtime, { file, id, flags }, () => runtime.resume(id, answers)),
  );
}

function answersOf(flags: ResumeFlags, run: Run): Answers {
  const { approve, reject, reason, answers = "{}" } = flags;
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
  const supplied = suppliedBy(flags);
  if (flags.for !== undefined && supplied.length !== 1)
    throw new TroupeError("INVALID_OPTION", "--for goes with one of --values, --result and --error.");
  for (const [kind, answer] of supplied) add([flags.for ?? onlyPending(run, kind)], answer);
  return Object.fromEntries(all);
}

/** The commands that Troupe prints leave `--result` and `--error` empty. One pasted unchanged must not be an answer. */
function suppliedBy({ values, result, error }: ResumeFlags): [Pending["kind"], Answer][] {
  if (result === "" || error === "")
    throw new TroupeError("INVALID_ANSWER", `${result === "" ? "--result" : "--error"} is empty. Fill it in.`);
  const supplied: [Pending["kind"], Answer][] = [];
  if (values !== undefined) supplied.push(["input", { values: parseJson(values, "--values") }]);
  if (result !== undefined) supplied.push(["external", { result }]);
  if (error !== undefined) supplied.push(["external", { error }]);
  return supplied;
}

function onlyPending({ id, status, pending }: Run, kind: Pending["kind"]): string {
  const [first, ...others] = pending.filter((item) => item.kind === kind);
  if (first && others.length === 0) return first.id;
  throw new TroupeError(
    "UNKNOWN_PENDING",
    first
      ? `Run "${id}" has ${others.length + 1} ${kind} items. Name one with --for, as in --for ${first.id}.`
      : `Run "${id}" is ${status} and has no ${kind} item. Resume it without answers to see where it stands.`,
  );
}

function approvalsOf({ id, status, pending }: Run): string[] {
  const ids = pending.filter(({ kind }) => kind === "approval").map((approval) => approval.id);
  if (ids.length > 0) return ids;
  throw new TroupeError(
    "UNKNOWN_PENDING",
    `Run "${id}" is ${status} and waits for no approval. Resume it without --approve or --reject to see where it stands.`,
  );
}
