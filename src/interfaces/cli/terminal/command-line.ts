import { delimiter, dirname, relative } from "node:path";
import { oneLine } from "./output.ts";

/** A troupe command that can be pasted into a POSIX shell in this folder. */
export function commandLine(name: string, operands: readonly string[], options: readonly string[] = []): string {
  const words = operands.some((word) => word.startsWith("-"))
    ? [...options, "--", ...operands]
    : [...operands, ...options];
  return oneLine([...launcher(), name, ...words].map(quote).join(" "));
}

/** The shorter way to name a file from the working directory. */
export function shortPath(path: string): string {
  const near = relative(".", path);
  return near.startsWith("..") ? path : near;
}

/** How this process was started, which is the one way known to work here. */
function launcher(): string[] {
  const script = process.argv[1] ?? "";
  if (!process.env.PATH?.split(delimiter).includes(dirname(script))) return ["node", shortPath(script)];
  return process.env.npm_command ? ["npx", "troupe"] : ["troupe"];
}

function quote(word: string): string {
  return /^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
