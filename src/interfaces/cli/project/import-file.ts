import { existsSync, readFileSync } from "node:fs";
import { createRequire, register } from "node:module";
import { dirname, extname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { MessageChannel } from "node:worker_threads";
import { register as registerForRequire } from "tsx/cjs/api";
import { register as registerForImport } from "tsx/esm/api";
import { messageOf } from "../../../../machines/error.ts";
import type { UseModules } from "./module-hooks.ts";

type Exports = Record<string, unknown>;

const require = createRequire(import.meta.url);
const TROUPE_BUILD = fileURLToPath(new URL("../../../../", import.meta.url));

/** How `require` fails on top-level await, and on a package that can only be imported. */
const NEEDS_IMPORT = /top-level await|No "exports" main defined|is not defined by "exports"/i;

/**
 * Loads a file as `tsx` would in the file's own folder. What cannot be CommonJS is an ES module, whatever
 * package.json says. `file` is a real, absolute path.
 */
export async function importFile(file: string): Promise<Exports> {
  const tsconfig = process.env.TSX_TSCONFIG_PATH ?? findAbove(file, "tsconfig.json");
  process.setSourceMapsEnabled(true);
  registerRequireHooks(tsconfig);
  const { port1: toHooks, port2: data } = new MessageChannel();
  register("./module-hooks.js", import.meta.url, { data, transferList: [data] });
  registerForImport({ tsconfig });

  const exported = isCommonJs(file) && tryToRequire(file);
  if (exported) return exported;
  const agentFile = pathToFileURL(file).href;
  const required = Object.entries(require.cache).map(
    ([path, module]) => [pathToFileURL(path).href, Object.keys(module?.exports ?? {})] as const,
  );
  toHooks.postMessage({ agentFile, required: new Map(required) } satisfies UseModules);
  return import(agentFile);
}

function registerRequireHooks(tsconfig: string | undefined): void {
  const { env } = process;
  const byNode = require.extensions[".js"];
  // Only the environment can name the tsconfig here. It is put back, so that child processes do not inherit it.
  process.env = { ...env, TSX_TSCONFIG_PATH: tsconfig };
  try {
    registerForRequire();
  } finally {
    process.env = env;
  }
  const byTsx = require.extensions[".js"];
  // tsx would compile a second copy of Troupe, whose classes the runtime does not know.
  require.extensions[".js"] = (module, path) => (path.startsWith(TROUPE_BUILD) ? byNode : byTsx)(module, path);
}

function isCommonJs(file: string): boolean {
  if (!/^\.[jt]sx?$/.test(extname(file))) return /\.c[jt]s$/.test(file);
  const manifest = findAbove(file, "package.json");
  return !manifest || JSON.parse(readFileSync(manifest, "utf8").trim()).type !== "module";
}

function tryToRequire(file: string): Exports | undefined {
  try {
    const exported = require(file);
    return exported?.__esModule ? exported : { default: exported, ...exported };
  } catch (error) {
    if (NEEDS_IMPORT.test(messageOf(error))) return undefined;
    throw error;
  }
}

function findAbove(path: string, name: string): string | undefined {
  const folder = dirname(path);
  if (folder === path) return undefined;
  return existsSync(join(folder, name)) ? join(folder, name) : findAbove(folder, name);
}
