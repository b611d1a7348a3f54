import { EXIT } from "../exit.ts";
import { type StoreFlags, withStoredRun } from "../open.ts";
import { oneLine, print, toJson } from "../terminal.ts";

export async function main(id: string, text: string, flags: StoreFlags & { readonly key?: string }): Promise<number> {
  const run = await withStoredRun({ ...flags, readsOnly: false }, id, async (runtime) => {
    await runtime.steer(id, text, { key: flags.key });
    return runtime.get(id);
  });
  print(flags.json ? toJson(run) : `Run ${oneLine(id)} has the message.`);
  return EXIT.succeeded;
}
