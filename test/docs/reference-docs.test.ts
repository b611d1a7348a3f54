import { readFileSync } from "node:fs";
import { agent } from "troupe";
import { createApp } from "troupe/server";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { runOptionsSchema } from "../../src/runtime/executor/run-options.ts";
import { start } from "../support/world.ts";

const read = (path: string) => readFileSync(path, "utf8");
const namesIn = (text: string, pattern: RegExp) => [...new Set(text.match(pattern))].sort();
const sectionOf = (path: string, title: string) => read(path).split(`\n## ${title}\n`)[1].split("\n## ")[0];
const membersOf = (path: string, name: string) =>
  namesIn(read(path).split(`interface ${name}`)[1].split("\n}")[0], /(?<=^ {2}(readonly )?)\w+(?=[?:(<])/gm);

test("docs/reference/errors.md explains every error code, and no other", () => {
  const codes = namesIn(read("machines/error.ts"), /(?<=\| ")[A-Z_]+/g);
  expect(codes).toContain("QUEUE_FULL");
  expect(namesIn(read("docs/reference/errors.md"), /(?<=^\| (`\w+`, )*`)[A-Z_]+/gm)).toEqual(codes);
});

test("docs/reference/events.md explains every type of event, and no other", () => {
  const features = ["memory/memory", "planning/intent", "safety/redaction"].map((name) => `src/features/${name}.ts`);
  const types = ["actors/events/events.ts", ...features]
    .flatMap((path) => namesIn(read(path), /(?<=readonly type: ")[\w.]+/g))
    .sort();
  expect(types).toContain("run.settled");
  expect(namesIn(sectionOf("docs/reference/events.md", "Events"), /(?<=^\| `)\w+\.\w+/gm)).toEqual(types);
});

test("docs/reference/settings.md gives every setting with its default, and every run option", async () => {
  const { settings } = await start({ logLevel: undefined, drainMs: undefined });
  const rows = [
    ...Object.entries(settings).map(([name, value]) => `| \`${name}\` | \`${JSON.stringify(value)}\` |`),
    ...Object.keys(runOptionsSchema.shape).map((name) => `| \`${name}\` |`),
  ];
  const page = read("docs/reference/settings.md").replace(/ +/g, " ");
  expect(rows.filter((row) => !page.includes(row))).toEqual([]);
});

test("docs/reference/agents.md explains every option of an agent, and no other", () => {
  const options = [
    ...membersOf("src/agents/agent.ts", "AgentOptions"),
    ...membersOf("src/features/answers/options.ts", "AnswerOptions"),
  ];
  expect(namesIn(sectionOf("docs/reference/agents.md", "Options"), /(?<=^\| `)\w+/gm)).toEqual(options.sort());
});

test("docs/reference/agents.md lists each step of the pipeline once, in order", async () => {
  const desk = agent({ name: "desk", model: scriptedModel(["Hello."]) });
  const { steps } = await (await start({ agents: [desk] })).run(desk, "Hi");
  const listed = sectionOf("docs/reference/agents.md", "Pipeline steps").match(/(?<=^\| `)\w+/gm);
  expect(listed).toEqual(steps.map(({ name }) => name));
});

test("docs/reference/cli.md lists every command, and no other", () => {
  const commands = namesIn(
    read("src/interfaces/cli/program.ts"),
    /(?<=^ {2}(?:const \w+ = )?\w*[cC]ommand\(\s*")[a-z]+/gm,
  );
  expect(commands).toContain("run");
  expect(namesIn(read("docs/reference/cli.md"), /(?<=`troupe )[a-z]+/g)).toEqual(commands);
});

test("every HTTP route is in docs/reference/http.md or docs/chat.md", async () => {
  const app = createApp(await start(), { token: "secret" });
  const pages = read("docs/reference/http.md") + read("docs/chat.md");
  const routes = app.routes.filter(({ method, path }) => method !== "ALL" && path.startsWith("/v1/"));
  expect(routes.length).toBeGreaterThan(20);
  const names = routes.map(({ method, path }) => `${method} ${path}`);
  expect(names.filter((name) => !new RegExp(`\`${name}[?\`]`).test(pages))).toEqual([]);
});

test("docs/reference/tools.md names every option of a tool, and all of its context", () => {
  const members = ["ToolOptions", "ToolContext"].flatMap((name) => membersOf("src/tools/tool.ts", name));
  const named = namesIn(read("docs/reference/tools.md"), /(?<=`)\w+/g);
  expect(members).toContain("idempotencyKey");
  expect(members.filter((name) => !named.includes(name))).toEqual([]);
});

test("docs/reference/stores.md explains every member of a store's connection", () => {
  const members = membersOf("actors/journal/store.ts", "StoreConnection");
  expect(members).toContain("append");
  expect(namesIn(sectionOf("docs/reference/stores.md", "Writing a store"), /(?<=^\| `)\w+/gm)).toEqual(members);
});
