import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";

function check(sources) {
  const project = mkdtempSync(join(tmpdir(), "structure-"));
  onTestFinished(() => rmSync(project, { recursive: true }));
  const files = {
    "package.json": '{ "type": "module" }',
    "tsconfig.json": '{ "compilerOptions": { "module": "nodenext", "types": [] } }',
    "machines/run.ts": "export type T = 1;",
    "actors/index.ts": 'export * from "./journal/entries.ts";',
    "actors/journal/entries.ts": 'export type { T } from "../../machines/run.ts";',
    "src/base/codec.ts": 'export type { T } from "../../actors/index.ts";',
    "src/tools/tool.ts": 'export type { T } from "../base/codec.ts";',
    ...sources,
  };
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(project, path)), { recursive: true });
    writeFileSync(join(project, path), text);
  }
  const args = ["--import", "tsx", "scripts/check-structure.ts", project];
  const { status, stdout } = spawnSync(process.execPath, args, { encoding: "utf8" });
  return { status, faults: stdout.split("\n").filter((line) => /^\S/.test(line)) };
}

test("imports that point down pass, and one in a comment or a string is no import", () => {
  const text = `// import "../tools/tool.ts";\nexport const text = 'import "../tools/tool.ts"';`;
  expect(check({ "src/base/text.ts": text })).toEqual({ status: 0, faults: [] });
});

test("each kind of forbidden import fails, however it is written", () => {
  expect(
    check({
      "src/base/a.ts": 'import type { T } from "../tools/tool.ts";',
      "src/base/b.ts": 'export const load = () => import("../tools/tool.ts");',
      "src/base/c.ts": 'export type T = import("../tools/tool.ts").T;',
      "machines/d.ts": 'export * from "../actors/index.ts";',
      "src/tools/e.ts": 'import "../../actors/journal/entries.ts";',
      "actors/journal/f.ts": 'import "../run/actor.ts";',
      "actors/run/actor.ts": "export {};",
      "src/loose.ts": 'import "./base/codec.ts";',
    }),
  ).toEqual({
    status: 1,
    faults: [
      "goes round actors/index.ts: src/tools/e.ts imports actors/journal/entries.ts",
      "is outside the layers: src/loose.ts imports src/base/codec.ts",
      "leaves the journal: actors/journal/f.ts imports actors/run/actor.ts",
      "points up: machines/d.ts imports actors/index.ts",
      "points up: src/base/a.ts imports src/tools/tool.ts",
      "points up: src/base/b.ts imports src/tools/tool.ts",
      "points up: src/base/c.ts imports src/tools/tool.ts",
    ],
  });
});

test("folders that form a cycle fail, at any level, though no files do", () => {
  const { status, faults } = check({
    "src/features/a/one.ts": 'import "../b/deep/two.ts";',
    "src/features/a/two.ts": "export {};",
    "src/features/b/one.ts": 'import "../c/two.ts";',
    "src/features/b/deep/two.ts": "export {};",
    "src/features/c/one.ts": 'import type {} from "../a/two.ts";',
    "src/features/c/two.ts": "export {};",
    "src/tools/all.ts": 'export const load = () => import("./builtin/clock.ts");',
    "src/tools/builtin/clock.ts": 'import "../tool.ts";',
  });
  const folders = faults.map((line) => [...new Set(line.replace("cycle: ", "").split(" > "))].sort());
  expect(status).toBe(1);
  expect(folders).toEqual([
    ["src/features/a", "src/features/b", "src/features/c"],
    ["src/tools/*", "src/tools/builtin"],
  ]);
});

test("a run with one tool passes through at most 60 files", () => {
  const files = execFileSync(process.execPath, ["--import", "tsx", "scripts/one-run.mjs"], { encoding: "utf8" })
    .trim()
    .split("\n");

  expect(files).toContain("actors/calls/perform.ts");
  expect(files.length).toBeLessThanOrEqual(60);
});

test("SQLite's thread starts without loading the library", () => {
  const thread = readFileSync("dist/src/stores/sqlite/thread-main.js", "utf8");
  expect(thread).toContain("applyWrite");
  expect(thread).not.toMatch(/\/(core|actors)\.js/);
});
