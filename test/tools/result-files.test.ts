import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { agent, aiSdkModel, openai, policy, rules, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { mockOpenAI } from "../support/mock-openai.ts";
import { functionCall, message, responding } from "../support/responses.ts";
import { start } from "../support/world.ts";

const hidingEmail = policy({ name: "emails", rule: rules.email(), action: "redact" });
const data = Buffer.from("a picture");
const base64 = data.toString("base64");
const picture = { mediaType: "image/png", data };
const giving = (value) => tool({ name: "look", effect: "read", execute: () => value });
const lookTwice = { toolCalls: [{ name: "look" }, { name: "look" }] };
const lastResult = (model) => model.requests.at(-1).messages.findLast(({ role }) => role === "tool");

async function runWith(model, value = { page: "Home", shot: picture }, more = {}) {
  const desk = agent({ name: "desk", model, tools: [giving(value)], ...more });
  return (await start({ agents: [desk] })).run(desk, "Look");
}

async function shownOf(value, more = {}) {
  const model = scriptedModel([{ toolCalls: [{ name: "look" }] }, "Done."]);
  await runWith(model, value, more);
  return lastResult(model);
}

test.each([
  ["Chat Completions", ({ baseURL }) => openai("m", { baseURL, apiKey: "k" })],
  ["an AI SDK model", ({ baseURL }) => createOpenAICompatible({ name: "acme", baseURL })("m")],
])("on %s, images follow the turn's last result", async (_, modelOf) => {
  const mock = await mockOpenAI([lookTwice, "Done."]);
  await runWith(modelOf(mock));
  const { messages } = mock.requests[1].body;
  expect(messages.map(({ role }) => role).join()).toBe("user,assistant,tool,tool,user,user");
  expect(messages[2].content).toBe(
    '{"page":"Home","shot":{"mediaType":"image/png","data":"[9 bytes of binary data]"}}',
  );
  expect(messages[4].content[1]).toEqual({ type: "image_url", image_url: { url: `data:image/png;base64,${base64}` } });
});

test("on the Responses API, files are in the result", async () => {
  const { baseURL, requests } = await mockOpenAI([responding([functionCall("look")]), responding([message("Done.")])]);
  const report = { type: "attachment", mediaType: "application/pdf", url: "https://example.com/a.pdf" };
  await runWith(openai("m", { baseURL, apiKey: "k", api: "responses" }), [picture, report]);
  expect(requests[1].body.input.at(-1).output).toMatchObject([
    { type: "input_text" },
    { type: "input_image", image_url: `data:image/png;base64,${base64}` },
    { type: "input_file", file_url: report.url },
  ]);
});

test("for Claude, files are in the result", async () => {
  const usage = { input_tokens: 1, output_tokens: 1 };
  const reply = (part, stop_reason) => ({ body: { type: "message", content: [part], stop_reason, usage } });
  const { baseURL, requests } = await mockOpenAI([
    reply({ type: "tool_use", id: "t", name: "look", input: {} }, "tool_use"),
    reply({ type: "text", text: "Done." }, "end_turn"),
  ]);
  const model = aiSdkModel(createAnthropic({ baseURL, apiKey: "k" })("claude"), { stream: false });
  await runWith(model, [picture, { mediaType: "application/pdf", data }]);
  expect(requests[1].body.messages.at(-1).content[0].content).toMatchObject([
    { type: "text" },
    { type: "image", source: { data: base64 } },
    { type: "document", source: { data: base64 } },
  ]);
});

test("a model that refuses images goes on without them, and is not sent them twice", async () => {
  const script = [lookTwice, { toolCalls: [{ name: "absent" }] }, "Done."];
  const refusal = { status: 400, body: { error: { message: "unknown variant `image_url`" } } };
  const { baseURL, requests } = await mockOpenAI((body) =>
    JSON.stringify(body).includes(base64) ? refusal : script.shift(),
  );
  expect(await runWith(openai("m", { baseURL, apiKey: "k" }))).toMatchObject({ output: "Done." });
  expect(requests).toHaveLength(4);
  expect(requests[3].body.messages[2].content).toContain("this model does not take them");
});

test("text files are read, other kinds are measured, and a class may hold an image", async () => {
  class Page {
    shot = picture;
  }
  const csv = { mediaType: "text/csv; charset=utf-8", data: Buffer.from("é,b") };
  const { content, attachments } = await shownOf([new Page(), csv, { mediaType: "audio/wav", data }]);
  expect(JSON.parse(content).map((part) => part.data)).toEqual([undefined, "é,b", "[9 bytes of binary data]"]);
  expect(attachments).toEqual([picture]);
  expect(await shownOf({ mediaType: "image/png", url: "https://example.com/row.png" })).not.toHaveProperty(
    "attachments",
  );
});

test("policies read a text file, and leave the image beside it", async () => {
  const file = { mediaType: "text/plain", data: Buffer.from("Write to ann@example.com") };
  const { content, attachments } = await shownOf([file, picture], { policies: { tools: [hidingEmail] } });
  expect([content.includes("Write to"), content.includes("ann@"), attachments]).toEqual([true, false, [picture]]);
});

test("a session's next turn still sees the image, and a full context gives up the oldest", async () => {
  const model = scriptedModel(({ messages }) => (messages.at(-1).content === "Look" ? lookTwice : "Done."));
  const desk = agent({ name: "desk", model, tools: [giving(picture)] });
  const runtime = await start({ agents: [desk] });
  for (const input of ["Look", "And?"]) await runtime.run(desk, input, { sessionId: "s" });
  expect(lastResult(model).attachments).toEqual([picture]);

  const looker = scriptedModel([...Array(10).fill({ toolCalls: [{ name: "look" }] }), "Done."]);
  expect(await runWith(looker, picture, { contextBudget: 4000 })).toMatchObject({ output: "Done." });
  expect(looker.requests.at(-1).messages.filter((one) => one.attachments).length).toBeLessThan(4);
  expect(lastResult(looker).attachments).toEqual([picture]);
});

test("a long result keeps its start and its end", async () => {
  const { content } = await shownOf(`RUN suite\n${"ok\n".repeat(100_000)}FAIL refund`);
  expect(content).toMatch(/^RUN suite\n.*truncated.*FAIL refund$/s);
  expect(content).toHaveLength(100_000);
});

test("a huge Buffer, wherever it is in a result, takes no room on the heap", async () => {
  const script = `
    import { agent, createRuntime, memoryStore, tool } from "troupe";
    import { scriptedModel } from "troupe/testing";
    const data = Buffer.alloc(50 * 2 ** 20);
    const values = [data, new Map([["a", [data]]]), { mediaType: "image/png", data }, Object.assign(new Error(), { data })];
    const tools = values.map((value, n) => tool({ name: "t" + n, effect: "read", cache: { ttlMs: 1 }, execute: () => value }));
    const model = scriptedModel([{ toolCalls: tools.map(({ name }) => ({ name })) }, "Done."]);
    const desk = agent({ name: "desk", model, tools });
    await (await createRuntime({ agents: [desk], store: memoryStore() })).run(desk, "Go");
    console.log(JSON.stringify(model.requests[1].messages));`;
  const args = ["--max-old-space-size=48", "--input-type=module", "-e", script];
  const { stdout } = await promisify(execFile)(process.execPath, args);
  expect(stdout.match(/\[52428800 bytes of binary data\]/g)).toHaveLength(4);
});
