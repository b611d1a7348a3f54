import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { runOptionsSchema } from "../../src/runtime/executor/run-options.ts";
import { start } from "../support/world.ts";

const read = (path: string) => readFileSync(path, "utf8");
const namesIn = (path: string, pattern: RegExp) => [...new Set(read(path).match(pattern))].sort();

test("docs/errors.md explains every error code, and no other", () => {
  const codes = namesIn("machines/error.ts", /(?<=\| ")[A-Z_]+/g);
  expect(codes).toContain("QUEUE_FULL");
  expect(namesIn("docs/errors.md", /(?<=^\| (`\w+`, )*`)[A-Z_]+/gm)).toEqual(codes);
});

test("docs/events.md explains every type of event, and no other", () => {
  const features = ["memory/memory", "planning/intent", "safety/redaction"].map((name) => `src/features/${name}.ts`);
  const types = ["actors/events/events.ts", ...features]
    .flatMap((path) => namesIn(path, /(?<=readonly type: ")[\w.]+/g))
    .sort();
  expect(types).toContain("run.settled");
  expect(namesIn("docs/events.md", /(?<=^\| `)\w+\.\w+/gm)).toEqual(types);
});

test("docs/settings.md gives every setting with its default, and every run option", async () => {
  const { settings } = await start({ logLevel: undefined, drainMs: undefined });
  const rows = [
    ...Object.entries(settings).map(([name, value]) => `| \`${name}\` | \`${JSON.stringify(value)}\` |`),
    ...Object.keys(runOptionsSchema.shape).map((name) => `| \`${name}\` |`),
  ];
  const page = read("docs/settings.md").replace(/ +/g, " ");
  expect(rows.filter((row) => !page.includes(row))).toEqual([]);
});

test("docs/agents.md explains every option of an agent, and no other", () => {
  const options = [
    ["src/agents/agent.ts", "AgentOptions"],
    ["src/features/answers/options.ts", "AnswerOptions"],
  ].flatMap(([path, name]) =>
    read(path)
      .split(`interface ${name}`)[1]
      .split("\n}")[0]
      .match(/(?<=^ {2}readonly )\w+/gm),
  );
  expect(namesIn("docs/agents.md", /(?<=^\| `)\w+/gm)).toEqual(options.sort());
});

test("the README lists every page", () => {
  const pages = readdirSync("docs").filter((name) => name.endsWith(".md"));
  expect(pages.filter((name) => !read("README.md").includes(`(docs/${name})`))).toEqual([]);
});
