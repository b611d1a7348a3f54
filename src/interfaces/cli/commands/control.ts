// The commands that act on a stored run, whichever process is executing it.

import type { Runtime } from "../../../runtime/runtime.ts";
import { withStoredRun } from "../project/open.ts";
import type { StoreFlags } from "../project/store-flags.ts";
import { describeUnknownEffects } from "../terminal/describe.ts";
import { EXIT } from "../terminal/exit.ts";
import { parseJson } from "../terminal/input.ts";
import { jsonLine, oneLine, print } from "../terminal/output.ts";

interface SendFlags extends StoreFlags {
  readonly key?: string;
}

export function steerCommand(id: string, text: string, flags: SendFlags): Promise<number> {
  return send(id, "message", flags, (runtime) => runtime.steer(id, text, { key: flags.key }));
}

export function signalCommand(id: string, name: string, json: string | undefined, flags: SendFlags): Promise<number> {
  const data = json === undefined ? undefined : parseJson(json, "The signal's data", "INVALID_OPTION");
  return send(id, "signal", flags, (runtime) => runtime.signal(id, name, data, { key: flags.key }));
}

async function send(
  id: string,
  what: string,
  flags: StoreFlags,
  store: (runtime: Runtime) => Promise<void>,
): Promise<number> {
  const run = await withStoredRun(flags, id, "change", async (runtime) => {
    await store(runtime);
    return runtime.get(id);
  });
  print(flags.json ? jsonLine(run) : `Run ${oneLine(id)} has the ${what}.`);
  return EXIT.succeeded;
}

export async function cancelCommand(id: string, flags: StoreFlags): Promise<number> {
  const run = await withStoredRun(flags, id, "change", (runtime) => runtime.cancel(id));
  const isCancelled = run.status === "CANCELLED";
  if (flags.json) print(jsonLine(run));
  else {
    print(`Run ${oneLine(id)} ${isCancelled ? "is cancelled" : `had already ended as ${run.status}`}.`);
    for (const effect of describeUnknownEffects(run)) print(effect, "yellow");
  }
  return isCancelled ? EXIT.succeeded : EXIT.failed;
}
