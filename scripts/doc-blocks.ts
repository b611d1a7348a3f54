import { readdirSync, readFileSync } from "node:fs";
import { MACHINES, toMermaid } from "../src/interfaces/cli/commands/machines.ts";

const MARKED_BLOCK = /^(<!-- (example|machine): (\S+) -->\n```\w*\n)[\s\S]*?^```$/gm;
const REGION_MARK = /^\s*\/\/ #(end)?region\b/;

/** Paths are from the repository's root, which must be the working directory. */
export function listPages(): string[] {
  const docs = readdirSync("docs", { recursive: true, encoding: "utf8" }).map((name) => `docs/${name}`);
  return [...readdirSync("."), ...docs].filter((path) => path.endsWith(".md"));
}

/** The page with each marked code block filled from its source. */
export function refreshed(page: string): string {
  return page.replace(MARKED_BLOCK, (_, opening: string, kind: string, source: string) => {
    return `${opening}${kind === "machine" ? diagramOf(source) : codeOf(source)}\n\`\`\``;
  });
}

function diagramOf(name: string): string {
  const machine = MACHINES[name];
  if (!machine)
    throw new Error(`There is no machine "${name}". Add it to MACHINES in src/interfaces/cli/commands/machines.ts.`);
  return toMermaid(machine);
}

function codeOf(source: string): string {
  const [path = "", region] = source.split("#");
  let lines = readFileSync(path, "utf8").split("\n");
  if (region) {
    const from = lines.findIndex((line) => line.trim() === `// #region ${region}`);
    const to = lines.findIndex((line, i) => i > from && line.trim() === "// #endregion");
    if (from < 0 || to < 0) throw new Error(`${path} has no "// #region ${region}" … "// #endregion".`);
    const indent = lines[from]?.search(/\S/);
    lines = lines.slice(from, to).map((line) => line.slice(indent));
  }
  return lines
    .filter((line) => !REGION_MARK.test(line))
    .join("\n")
    .trim();
}
