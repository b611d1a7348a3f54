import { isDeepStrictEqual } from "node:util";
import { resultOf } from "../../../../actors/index.ts";
import { messageOf, TroupeError } from "../../../../machines/error.ts";
import { codec } from "../../../base/codec.ts";
import { Runtime } from "../../../runtime/runtime.ts";
import type { EvalCase, KnownCall } from "./case-run.ts";
import { optionsOf, type PastCall, readPastRun, treeOf } from "./past-run.ts";

/** A stored run as a case, with its results as stand-ins. */
export async function exportCase(runtime: Runtime, id: string): Promise<EvalCase> {
  const { input, output, status, parentId } = await runtime.get(id);
  const refuse = (reason: string): TroupeError =>
    new TroupeError("INVALID_OPTION", `Run "${id}" cannot become a case. ${reason}`);
  if (status !== "SUCCEEDED") throw refuse(`It is ${status}.`);
  if (parentId !== undefined) throw refuse("It is a child: export its root.");
  const past = await readPastRun(Runtime.supervisorOf(runtime), id).catch((error) => {
    throw refuse(messageOf(error));
  });
  const options = optionsOf(past.state);
  if (past.state.created.sessionId !== undefined) throw refuse("It is a turn of a session.");
  if (options.attachments) throw refuse("It has attachments.");
  const tree = treeOf(past);
  const unfit = tree
    .flatMap(({ answers }) => answers)
    .find(({ kind, answer }) => kind !== "timer" && !isDeepStrictEqual(answer, { approve: true }));
  if (unfit) throw refuse(`A case cannot hold the answer to its ${unfit.kind} "${unfit.tool}".`);
  return { input, expected: output, ...options, calls: tree.flatMap(({ calls }) => calls.flatMap(toKnown)) };
}

function toKnown({ tool, args, outcome }: PastCall): KnownCall[] {
  if (!outcome) return [];
  if (outcome.type === "error") return [{ tool, args, error: messageOf(outcome.error) }];
  const { stored, value } = outcome;
  if (stored?.isError) return [{ tool, args, error: stored.content }];
  return [{ tool, args, result: stored ? resultOf(stored, codec) : value }];
}
