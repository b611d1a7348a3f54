import { TroupeError } from "../../../../machines/error.ts";
import { checkRuns } from "../../../runtime/check.ts";
import { loadAgents } from "../project/agent-file.ts";
import { type StoreFlags, storeAbsence, storeOf } from "../project/open.ts";
import { EXIT } from "../terminal/exit.ts";
import { oneLine, print, toJson } from "../terminal/output.ts";

export async function checkCommand(file: string, flags: StoreFlags): Promise<number> {
  const agents = await loadAgents(file);
  // A wrong path must not pass for a store with nothing to lose.
  const absence = storeAbsence(flags);
  if (absence) throw new TroupeError("INVALID_OPTION", absence);

  const report = await checkRuns(agents, await storeOf(flags));
  const { checked, stranded } = report;
  if (flags.json) print(toJson(report));
  else {
    for (const { id, reason } of stranded) print(oneLine(`${id}  ${reason.code}  ${reason.message}`), "yellow");
    print(
      `${oneLine(file)} can continue ${checked - stranded.length} of ${checked} unfinished ${checked === 1 ? "run" : "runs"}.`,
    );
  }
  return stranded.length > 0 ? EXIT.failed : EXIT.succeeded;
}
