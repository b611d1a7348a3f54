// `tsx scripts/check-structure.ts [project]`: lists the imports that break the layout of the source, and fails if any do.
import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";

/** From the top down. A file may import from its own layer and from those below it. */
const LAYERS = [
  "src/index.ts",
  "src/interfaces/",
  "src/runtime/",
  "src/agents/",
  "src/features/",
  "src/pipeline/",
  "src/tools/",
  "src/search/",
  "src/models/",
  "src/stores/",
  "src/base/",
  "actors/",
  "machines/",
];

interface Import {
  readonly from: string;
  readonly to: string;
}

/** For each folder, the folders beside it that it imports, each with one import that shows it. */
type FolderGraph = Map<string, Map<string, Import>>;

/** Asks the compiler, which sees types, re-exports and dynamic imports alike. */
function readImports(project: string): Import[] {
  const tsc = join(dirname(createRequire(import.meta.url).resolve("typescript/package.json")), "bin/tsc");
  const { stdout: report } = spawnSync(process.execPath, [tsc, "--listFilesOnly", "--explainFiles", "--locale", "en"], {
    cwd: project,
    encoding: "utf8",
    maxBuffer: Number.POSITIVE_INFINITY,
  });
  const imports = report.split(/\r?\n(?=\S)/).flatMap((block) => {
    const [to = ""] = block.split(/\r?\n/);
    return Array.from(block.matchAll(/Imported via .+? from file '(.+?)'/g), ([, from = ""]) => ({ from, to }));
  });
  if (imports.length === 0) throw new Error("Found no imports. Has the output of `tsc --explainFiles` changed?");
  return imports.filter(({ from, to }) => ![from, to].some((path) => path.includes("node_modules/")));
}

function faultOf({ from, to }: Import): string | undefined {
  const layerOf = (path: string): number => LAYERS.findIndex((layer) => path.startsWith(layer));
  if (layerOf(from) < 0 || layerOf(to) < 0) return "is outside the layers";
  if (layerOf(to) < layerOf(from)) return "points up";
  if (to.startsWith("actors/") && !from.startsWith("actors/") && to !== "actors/index.ts")
    return "goes round actors/index.ts";
  if (from.startsWith("actors/journal/") && !to.startsWith("actors/journal/") && !to.startsWith("machines/"))
    return "leaves the journal";
  return undefined;
}

/** An import joins the two folders at which its paths part. A parent's own files count as one folder, `parent/*`. */
function folderGraph(imports: readonly Import[]): FolderGraph {
  const graph: FolderGraph = new Map();
  for (const edge of imports) {
    const from = [...edge.from.split("/").slice(0, -1), "*"];
    const to = [...edge.to.split("/").slice(0, -1), "*"];
    const depth = from.findIndex((name, index) => name !== to[index]) + 1;
    if (depth === 0) continue;
    const source = from.slice(0, depth).join("/");
    graph.set(source, (graph.get(source) ?? new Map()).set(to.slice(0, depth).join("/"), edge));
  }
  return graph;
}

/** The imports along the shortest way from a folder back to itself. */
function shortestCycle(graph: FolderGraph, start: string): Map<string, Import> | undefined {
  const ways = new Map([[start, new Map<string, Import>()]]);
  for (const [folder, way] of ways) {
    for (const [next, edge] of graph.get(folder) ?? []) {
      const longer = new Map(way).set(folder, edge);
      if (next === start) return longer;
      if (!ways.has(next)) ways.set(next, longer);
    }
  }
  return undefined;
}

function describeCycles(graph: FolderGraph): string[] {
  const described = new Map<string, string>();
  for (const start of graph.keys()) {
    const cycle = shortestCycle(graph, start);
    if (!cycle) continue;
    const edges = Array.from(cycle.values(), ({ from, to }) => `\n    ${from} imports ${to}`);
    described.set([...cycle.keys()].sort().join(), `cycle: ${[...cycle.keys(), start].join(" > ")}${edges.join("")}`);
  }
  return [...described.values()];
}

const imports = readImports(process.argv[2] ?? ".");
const forbidden = imports.filter(faultOf).map((edge) => `${faultOf(edge)}: ${edge.from} imports ${edge.to}`);
// A forbidden import has been reported, and its cycles would only bury the others.
const cycles = describeCycles(folderGraph(imports.filter((edge) => !faultOf(edge))));
const faults = [...new Set(forbidden.sort()), ...cycles.sort()];
for (const fault of faults) console.log(fault);
if (faults.length > 0) process.exitCode = 1;
