// These run beneath tsx's own hooks, which take a file's format and source from here.
import { readFile } from "node:fs/promises";
import type { InitializeHook, LoadHook, ResolveHook } from "node:module";
import { fileURLToPath } from "node:url";
import { type MessagePort, receiveMessageOnPort } from "node:worker_threads";

/** Sent when the agent file cannot load as CommonJS. From then on, it and the user's TypeScript load as ES modules. */
export interface UseModules {
  readonly agentFile: string;
  /** The names that each file exports, by URL, if it has run as CommonJS already. */
  readonly required: ReadonlyMap<string, readonly string[]>;
}

let port: MessagePort;
let useModules: UseModules | undefined;

/** tsx knows a file's language by a lower-case extension, so it is shown `DESK.TS` as `DESK.ts`. */
const realUrls = new Map<string, string>();

export const initialize: InitializeHook<MessagePort> = (given) => {
  port = given;
};

function loadsAsModule(url: string): boolean {
  useModules ??= receiveMessageOnPort(port)?.message;
  if (!useModules) return false;
  return url === useModules.agentFile || (/\.tsx?$/.test(url) && !url.includes("/node_modules/"));
}

export const resolve: ResolveHook = async (specifier, context, next) => {
  const resolved = await next(specifier, context);
  const url = resolved.url.replace(/\.m?[jt]sx?$/i, (extension) => extension.toLowerCase());
  if (url !== resolved.url) realUrls.set(url, resolved.url);
  return realUrls.has(url) || loadsAsModule(url) ? { ...resolved, url, format: "module" } : resolved;
};

export const load: LoadHook = async (url, context, next) => {
  const real = realUrls.get(url);
  const names = loadsAsModule(url) && useModules?.required.get(url);
  const source = real ? await readFile(new URL(real)) : names && reexportSource(url, names);
  return source ? { format: "module", source, shortCircuit: true } : next(url, context);
};

/** A module with the exports of a file that has run, and must not run again. */
function reexportSource(url: string, names: readonly string[]): string {
  const quoted = names.map((name) => JSON.stringify(name));
  return [
    'import { createRequire } from "node:module";',
    `const all = createRequire(import.meta.url)(${JSON.stringify(fileURLToPath(url))});`,
    ...quoted.map((name, at) => `const _${at} = all[${name}]; export { _${at} as ${name} };`),
  ].join("\n");
}
