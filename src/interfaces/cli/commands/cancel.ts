import { describeUnknownEffects } from "../describe.ts";
import { EXIT } from "../exit.ts";
import { type StoreFlags, withStoredRun } from "../open.ts";
import { oneLine, print, toJson } from "../terminal.ts";

export async function main(id: string, flags: StoreFlags): Promise<number> {
  const run = await withStoredRun({ ...flags, readsOnly: false }, id, (runtime) => runtime.cancel(id));
  const isCancelled = run.status === "CANCELLED";
  if (flags.json) print(toJson(run));
  else {
    print(`Run ${oneLine(id)} ${isCancelled ? "is cancelled" : `had already ended as ${run.status}`}.`);
    for (const effect of describeUnknownEffects(run)) print(effect, "yellow");
  }
  return isCancelled ? EXIT.succeeded : EXIT.failed;
}
