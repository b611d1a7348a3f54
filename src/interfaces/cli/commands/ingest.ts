import { TroupeError } from "../../../../machines/error.ts";
import type { Progress } from "../../../features/knowledge/ingest.ts";
import { type BaseOptions, baseNamed, basesOf, keptPerTenant } from "../../../features/knowledge/options.ts";
import { isAgent, register } from "../../../runtime/registry.ts";
import { loadAgents } from "../project/agent-file.ts";
import { withRuntime } from "../project/open.ts";
import type { StoreFlags } from "../project/store-flags.ts";
import { EXIT } from "../terminal/exit.ts";
import { jsonLine, note, oneLine, print } from "../terminal/output.ts";

export async function ingestCommand(
  file: string,
  paths: string[],
  flags: StoreFlags & { base?: string; tenant?: string },
): Promise<number> {
  const base = await chooseBase(file, flags.base, flags.tenant);
  const documents = await withRuntime(flags, {}, (runtime) =>
    runtime.knowledge(base, { tenantId: flags.tenant }).add(paths, flags.json ? {} : { onProgress: showProgress }),
  );
  const counts = new Map<string, number>();
  for (const { status } of documents) counts.set(status, (counts.get(status) ?? 0) + 1);
  const summary = Array.from(counts, ([status, count]) => `${count} ${status}`).join(", ") || "no files found";
  print(flags.json ? jsonLine({ base: base.name, documents }) : `${base.name}: ${summary}.`);
  return counts.has("failed") ? EXIT.failed : EXIT.succeeded;
}

function showProgress({ done, total, status, document, error, warning }: Progress): void {
  if (status !== "unchanged")
    note(`[${done}/${total}] ${status} ${oneLine(error?.message ?? document)}`, error && "red");
  if (warning) note(oneLine(warning), "yellow");
}

async function chooseBase(file: string, wanted: string | undefined, tenant: string | undefined): Promise<BaseOptions> {
  const bases = basesOf([...register(await loadAgents(file)).values()].filter(isAgent));
  const names = [...new Set(bases.map(({ name }) => name))];
  const [chosen, another] = names.filter((name) => name === (wanted ?? name));
  if (chosen && !another) {
    const base = baseNamed(chosen, bases);
    return tenant === undefined ? base : keptPerTenant(base, bases);
  }
  const message =
    names.length === 0
      ? `No agent in ${file} has a knowledge base. Give one \`knowledge: "handbook"\`.`
      : `Choose a knowledge base of ${file} with --base: ${names.join(", ")}.`;
  throw new TroupeError("INVALID_OPTION", message);
}
