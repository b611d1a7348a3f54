// The build's last step. Node spends a third of a millisecond on each module that it loads, so this joins the modules
// that tsc wrote into a few files. What is loaded on first use stays apart. After `tsc` alone, dist/ works unjoined.
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import { type ChunkingContext, type PreRenderedChunk, rolldown } from "rolldown";

const LIBRARY = "dist/src/index.js";
const COMMAND = "dist/src/interfaces/cli/main.js";
const THREAD = "dist/src/stores/sqlite/thread-main.js";
const { exports }: { exports: Record<string, { default?: string }> } = JSON.parse(readFileSync("package.json", "utf8"));
const ENTRIES = [
  ...Object.values(exports).flatMap((entry) => entry.default ?? []),
  // Each is started by its path: as a process, as a loader's hooks or as a thread.
  COMMAND,
  "dist/src/interfaces/cli/demo/desk-process.js",
  "dist/src/interfaces/cli/project/module-hooks.js",
  THREAD,
  // The simulation drives the code that is shipped through this one.
  "dist/src/interfaces/testing/crashable-runtime.js",
].map((file) => resolve(file));

const modules = readdirSync("dist", { recursive: true, encoding: "utf8" })
  .filter((name) => name.endsWith(".js") && !/^studio|vendor/.test(name))
  .map((name) => resolve("dist", name));
let core: Set<string> | undefined;

const bundle = await rolldown({
  input: ENTRIES,
  platform: "node",
  preserveEntrySignatures: "allow-extension",
  external: (id, _importer, isResolved) =>
    isResolved ? !modules.includes(id) : !id.startsWith(".") && !isAbsolute(id),
});
const { output } = await bundle.generate({
  dir: "dist",
  entryFileNames: ({ facadeModuleId }) => nameOf(facadeModuleId as string),
  chunkFileNames: placeOf,
  codeSplitting: { groups: [{ debugName: "core", name: coreOrNone, includeDependenciesRecursively: false }] },
  // Names and lines stay, for stack traces. Node reads a file of ASCII alone as half as many bytes.
  minifyInternalExports: false,
  minify: { compress: false, mangle: false, codegen: { removeWhitespace: false, asciiOnly: true } },
  comments: false,
});

for (const file of modules) rmSync(file);
for (const chunk of output.filter((file) => file.type === "chunk")) {
  mkdirSync(dirname(join("dist", chunk.fileName)), { recursive: true });
  writeFileSync(join("dist", chunk.fileName), chunk.code);
}

// Process managers and Dockerfiles name the command's file, so its path does not follow the source's folders.
mkdirSync("dist/src/cli", { recursive: true });
writeFileSync("dist/src/cli/main.js", '#!/usr/bin/env node\nimport "../interfaces/cli/main.js";\n', { mode: 0o755 });

function nameOf(file: string): string {
  return relative("dist", file).replaceAll("\\", "/");
}

/** A module that finds other files from its own address stays where it was. */
function placeOf({ moduleIds }: PreRenderedChunk): string {
  const fixed = moduleIds.find((id) => modules.includes(id) && readFileSync(id, "utf8").includes("import.meta.url"));
  return fixed ? nameOf(fixed) : "parts/[name].js";
}

/** One file holds all that `import "troupe"` loads, but for the little that `troupe --help` or SQLite's thread needs too. */
function coreOrNone(id: string, context: ChunkingContext): string | null {
  if (!core) {
    const apart = new Set([COMMAND, THREAD].flatMap((entry) => [...loadedWith(entry, context)]));
    core = new Set([...loadedWith(LIBRARY, context)].filter((file) => !apart.has(file)));
  }
  return core.has(id) ? "core" : null;
}

function loadedWith(entry: string, context: ChunkingContext): Set<string> {
  const found = new Set([resolve(entry)]);
  for (const id of found) for (const imported of context.getModuleInfo(id)?.importedIds ?? []) found.add(imported);
  return found;
}
