import { expect, test } from "vitest";
import { project } from "../support/cli.ts";

const IMPORTS = 'import { agent } from "troupe"; import { scriptedModel } from "troupe/testing";';
const DESK = 'agent({ name: "desk", model: scriptedModel([() => word]) })';
const desk = (prelude) => `${IMPORTS}\n${prelude}\nexport default ${DESK};`;
const WORD = 'export const word: string = "Welcome";';
const NESTED = { "tools.ts": 'export { word } from "./words";', "words.ts": WORD };
const ALIASED = {
  "app/desk.ts": desk('import { word } from "@/words";'),
  "app/lib/words.ts": WORD,
  "app/tsconfig.json": '{ /* ours */ "compilerOptions": { "paths": { "@/*": ["./lib/*"] } } }',
};
const MODULE = { "package.json": '{ "type": "module" }' };

test.for([
  ["nested imports", { "desk.ts": desk('import { word } from "./tools";'), ...NESTED }],
  ["nested imports and top-level await", { "desk.ts": desk('const { word } = await import("./tools");'), ...NESTED }],
  ["path aliases in another folder", ALIASED],
  ["path aliases in an ES module project", { ...ALIASED, ...MODULE }],
  ["an upper-case extension", { "DESK.TS": desk('import { word } from "./tools.js";'), ...NESTED }],
  [
    "require and __dirname",
    { "desk.ts": desk('const { word } = require(__dirname + "/word.json");'), "word.json": '{ "word": "Welcome" }' },
  ],
  [
    "module.exports",
    {
      "desk.cjs": `const { agent } = require("troupe"), { scriptedModel } = require("troupe/testing");
        const word = "Welcome"; module.exports = ${DESK};`,
    },
  ],
  [
    "named imports from a CommonJS package",
    {
      "desk.ts": desk('import { word } from "old";'),
      "node_modules/old/index.js": 'Object.assign(module.exports, { word: "Welcome" });',
    },
  ],
  [
    "a package that can only be imported",
    {
      "desk.ts": desk('import { word } from "new";'),
      "node_modules/new/package.json": '{ "exports": { "import": "./index.mjs" } }',
      "node_modules/new/index.mjs": 'export const word = "Welcome";',
    },
  ],
  [
    "a module that must run once, before one that awaits",
    {
      "desk.ts": desk('import { count } from "./once"; import { word } from "./late"; if (count > 1) throw count;'),
      "once.ts": "export const count = (globalThis.count = (globalThis.count ?? 0) + 1);",
      "late.ts": 'export const word = await "Welcome";',
    },
  ],
  [
    "a module that it imports while it loads",
    { "desk.ts": desk('const word = import("./tools").then(({ word }) => word);'), ...NESTED },
  ],
  [".env", { "desk.ts": desk("const word = process.env.WORD;"), ".env": '# Ours\r\nWORD="Welcome"\r\n' }],
  ["a folder named .env", { "desk.ts": desk('const word = "Welcome";'), ".env/pyvenv.cfg": "" }],
] as const)("an agent file runs with %s", async ([, files]) => {
  const { code, stdout, stderr } = await project(files).troupe("run", Object.keys(files)[0], "Hi");
  expect({ code, stdout }, stderr).toEqual({ code: 0, stdout: "Welcome\n" });
});

test("the environment wins over .env", async () => {
  const files = { "desk.ts": desk("const word = process.env.WORD;"), ".env": "WORD=File" };
  expect((await project(files, { WORD: "Shell" }).troupe("run", "desk.ts", "Hi")).stdout).toBe("Shell\n");
});

test("a CommonJS agent file shares one copy of Troupe with the command", async () => {
  const prelude = 'const word = import("troupe").then((troupe) => String(troupe.agent === agent));';
  expect((await project({ "desk.ts": desk(prelude) }).troupe("run", "desk.ts", "Hi")).stdout).toBe("true\n");
});

test("a missing package is named", async () => {
  const { stderr } = await project({ "desk.ts": 'import "@acme/pay/cards";' }).troupe("run", "desk.ts", "Hi");
  expect(stderr).toContain('Install "@acme/pay"');
});
