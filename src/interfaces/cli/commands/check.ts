import { checkRuns } from "../../../runtime/check.ts";
import { loadAgents } from "../project/agent-file.ts";
import { requireStore, type StoreFlags, storeOf } from "../project/store-flags.ts";
import { EXIT } from "../terminal/exit.ts";
import { jsonLine, oneLine, print } from "../terminal/output.ts";

export async function checkCommand(file: string, flags: StoreFlags): Promise<number> {
  const agents = await loadAgents(file);
  await requireStore(flags);

  const report = await checkRuns(agents, await storeOf(flags));
  const { checked, stranded } = report;
  if (flags.json) print(jsonLine(report));
  else {
    for (const { id, reason } of stranded) print(oneLine(`${id}  ${reason.code}  ${reason.message}`), "yellow");
    print(
      `${oneLine(file)} can continue ${checked - stranded.length} of ${checked} unfinished ${checked === 1 ? "run" : "runs"}.`,
    );
  }
  return stranded.length > 0 ? EXIT.failed : EXIT.succeeded;
}
