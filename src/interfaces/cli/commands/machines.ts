import { TroupeError } from "../../../../machines/error.ts";
import { MACHINES, toMermaid } from "../diagram.ts";
import { EXIT } from "../exit.ts";
import { print } from "../terminal.ts";

export async function main(name: string | undefined, flags: { json?: boolean }): Promise<number> {
  const chosen = Object.entries(MACHINES).filter(([key]) => name === undefined || key === name);
  if (chosen.length === 0) {
    const known = Object.keys(MACHINES).join(", ");
    throw new TroupeError("INVALID_OPTION", `There is no machine "${name}". Choose one of ${known}.`);
  }
  if (flags.json) {
    const configs = Object.fromEntries(chosen.map(([key, { config }]) => [key, config]));
    print(JSON.stringify(name === undefined ? configs : configs[name]));
  } else print(chosen.map(([key, machine]) => `%% ${key}\n${toMermaid(machine)}`).join("\n\n"));
  return EXIT.succeeded;
}
