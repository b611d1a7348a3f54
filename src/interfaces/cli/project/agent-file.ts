import { isUtf8 } from "node:buffer";
import { readFileSync, realpathSync, statSync } from "node:fs";
import { basename } from "node:path";
import { z } from "zod";
import { messageOf, TroupeError } from "../../../../machines/error.ts";
import { isRunnable, type Runnable } from "../../../base/runnable.ts";
import { validate } from "../../../base/validate.ts";
import type { RuntimeOptions } from "../../../runtime/runtime.ts";

const EXAMPLE = "export default agent({ name, model })";

/**
 * Loads a TypeScript or JavaScript file and gives the agent of that name. Without a name it gives the default
 * export, or else the only agent. Of several versions, it gives the one that takes new runs.
 */
export async function loadAgent(file: string, name?: string): Promise<Runnable> {
  return (await loadVersions(file, name))[0] as Runnable;
}

/** The same, with the agent's other versions after it. */
export async function loadVersions(file: string, name?: string): Promise<Runnable[]> {
  const agents = await loadAgents(file);
  const defaults = namesOf([(await exportsOf(file)).default].flat().filter(isRunnable));
  const wanted = name ?? (defaults.length === 1 ? defaults[0] : undefined);
  const versions = agents.filter((agent) => agent.name === (wanted ?? agent.name));
  const [chosen] = versions;
  if (chosen && versions.every((agent) => agent.name === chosen.name)) return versions;
  const names = `"${namesOf(agents).join('", "')}"`;
  if (!chosen) throw new TroupeError("UNKNOWN_AGENT", `${file} exports no agent named "${name}". It has ${names}.`);
  throw new TroupeError("INVALID_OPTION", `${file} exports several agents: ${names}. Choose one with --agent NAME.`);
}

function namesOf(agents: readonly Runnable[]): string[] {
  return [...new Set(agents.map(({ name }) => name))];
}

/** The file's other agents. Any workflow, task or tool may run one, and only its code knows which. */
export async function loadCompanions(file: string, chosen: readonly Runnable[]): Promise<Runnable[]> {
  return (await loadAgents(file)).filter((agent) => !chosen.includes(agent));
}

/** Every agent, graph and workflow that a file exports. */
export async function loadAgents(file: string): Promise<Runnable[]> {
  // Even for a command that has no use for them: a `store` there must not be taken for the one that was checked.
  await loadRuntimeOptions(file);
  const exported = await exportsOf(file);
  const agents = [...new Set(Object.values(exported).flat().filter(isRunnable))];
  if (agents.length > 0) return inOrderOfVersions(agents, exported);
  throw new TroupeError("INVALID_DEFINITION", `${file} exports no agent. Add one, as in: ${EXAMPLE}`);
}

/** The options that are code, and so cannot stand in troupe.config.json. */
export async function loadRuntimeOptions(
  file: string,
): Promise<Pick<RuntimeOptions, "schedules" | "notify" | "limits">> {
  const { runtimeOptions = {} } = await exportsOf(file);
  const store = z.never("a command's store is the one that --store or --nats names");
  const schema = z.strictObject({ schedules: z.any(), notify: z.any(), limits: z.any(), store }).partial();
  return validate(schema, runtimeOptions, "INVALID_OPTION", `The runtimeOptions of ${file}`);
}

/**
 * Of the versions of one agent, the first takes new runs. Exports come in alphabetical order, which cannot decide that.
 * So the default export comes first, then those in exported arrays, in order, then the rest, highest version first.
 */
function inOrderOfVersions(agents: readonly Runnable[], exported: Record<string, unknown>): Runnable[] {
  const stated = [exported.default, ...Object.values(exported).filter(Array.isArray)].flat();
  const placeOf = (agent: Runnable): number => (stated.includes(agent) ? stated.indexOf(agent) : stated.length);
  const ordered = agents.toSorted(
    (a, b) => placeOf(a) - placeOf(b) || (b.version ?? "").localeCompare(a.version ?? "", "en", { numeric: true }),
  );
  return namesOf(agents).flatMap((name) => ordered.filter((agent) => agent.name === name));
}

const loaded = new Map<string, Record<string, unknown>>();

export async function exportsOf(file: string): Promise<Record<string, unknown>> {
  const exported = loaded.get(file) ?? (await load(file));
  loaded.set(file, exported);
  return exported;
}

async function load(file: string): Promise<Record<string, unknown>> {
  if (!statSync(file, { throwIfNoEntry: false })?.isFile())
    throw new TroupeError("INVALID_OPTION", `There is no file ${file}. Name a file that exports an agent.`);
  try {
    // Node would put replacement characters into the agent's instructions without a word.
    if (!isUtf8(readFileSync(file))) throw new Error("It is not UTF-8 text. Save it as UTF-8.");
    const { importFile } = await import("./import-file.ts");
    return await importFile(realpathSync(file));
  } catch (cause) {
    const message = `Cannot load ${file}${lineOf(cause, file)}: ${messageOf(cause).split("\nRequire stack:")[0]}${adviceOn(cause)}`;
    throw new TroupeError("INVALID_DEFINITION", message, { cause });
  }
}

/** The one part of a stack trace that the file's author needs. */
function lineOf(error: unknown, file: string): string {
  const marker = `${basename(file)}:`;
  const frame = (error as Error | undefined)?.stack
    ?.split("\n")
    .find((line) => /^\s+at /.test(line) && line.includes(marker));
  return frame ? `, line ${Number.parseInt(frame.split(marker)[1] ?? "", 10)}` : "";
}

function adviceOn(error: unknown): string {
  const [, missing] = /^Cannot find (?:package|module) '((?:@[\w.-]+\/)?\w[\w.-]*)['/]/.exec(messageOf(error)) ?? [];
  return missing ? `\nInstall "${missing}" in the project that holds the file.` : "";
}
