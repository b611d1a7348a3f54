import { createHash } from "node:crypto";
import { createAnthropic } from "@ai-sdk/anthropic";
import { agent, aiSdkModel, sqliteStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { read, summaryOf, words } from "../support/context.ts";
import { mockOpenAI } from "../support/mock-openai.ts";
import { scratchStorePath, start } from "../support/world.ts";

const blocksOf = ({ messages }) => messages.flatMap(({ content }) => content);
const thinkingIn = (body) => blocksOf(body).filter(({ type }) => type === "thinking");

/** Refuses a thinking block unless all before it is as it was. It calls `read` so often in each turn, then answers. */
async function claude({ calls = 1, answers = [], name = "claude-opus-5-5", provider = undefined, options = {} } = {}) {
  const signatureAt = ({ system, tools, messages }, end) =>
    createHash("sha256")
      .update(JSON.stringify([system, tools, messages.slice(0, end)]))
      .digest("hex");
  let made = 0;
  const mock = await mockOpenAI((body) => {
    const isStale = ({ content }, at) =>
      content.some((one) => one.signature && one.signature !== signatureAt(body, at));
    if (name.includes("-5-5") && body.messages.some(isStale)) {
      const error = { type: "invalid_request_error", message: "The block is bound to a different conversation." };
      return { status: 400, body: { type: "error", error } };
    }
    made = body.tools && made < calls ? made + 1 : 0;
    const said = made
      ? { type: "tool_use", id: `t${mock.requests.length}`, name: "read", input: { size: 200 } }
      : { type: "text", text: answers.shift() ?? "Done." };
    const content = [{ type: "thinking", thinking: "", signature: signatureAt(body, body.messages.length) }, said];
    const usage = { input_tokens: 9, output_tokens: 3 };
    return { body: { type: "message", content, stop_reason: made ? "tool_use" : "end_turn", usage } };
  });
  const model = aiSdkModel(createAnthropic({ baseURL: mock.baseURL, apiKey: "k", name: provider })(name), {
    stream: false,
    ...options,
  });
  return { model, bodies: () => mock.requests.map(({ body }) => body) };
}

async function talk(model, options, turns = 3, more = { sessionId: "s" }) {
  const desk = agent({ name: "desk", model, tools: [read()], ...options });
  const runtime = await start({ agents: [desk] });
  for (const thing of ["kettle", "toaster", "mixer"])
    await runtime.knowledge("shop").addText(thing, `A ${thing} is 9.`);
  for (let turn = 0; turn < turns; turn++)
    expect((await runtime.run(desk, ["kettle", "toaster", "mixer"][turn % 3], more)).error).toBeUndefined();
}

let clock = 0;
test.each([
  ["instructions that change", {}, { instructions: () => `It is ${clock++}.` }, 3],
  ["a limit on calls", {}, { maxToolCalls: 1 }, 3],
  ["a repair", { answers: ["No.", '{"ok":true}'] }, { outputSchema: z.object({ ok: z.boolean() }) }, 1],
  ["a loop that is cut", { calls: 14 }, { contextBudget: 1500 }, 2],
  ["turns that drop out", {}, { maxHistoryTurns: 1, knowledge: "shop" }, 4],
  ["a summary", {}, { contextBudget: 1500, summaryModel: scriptedModel(() => summaryOf("Earlier.")) }, 8],
])("Claude takes a conversation with %s", async (_, script, options, turns) => {
  await talk((await claude(script)).model, options, turns);
});

test("thinking goes back for as long as nothing before it has changed, with knowledge too", async () => {
  const { model, bodies } = await claude();
  await talk(model, { knowledge: "shop", instructions: "Be brief." });
  expect(bodies().map((body) => thinkingIn(body).length)).toEqual([0, 1, 1, 2, 2, 3]);
});

test("thinking that follows a change goes back, and that before it does not", async () => {
  const { model, bodies } = await claude();
  await talk(model, { instructions: () => `It is ${clock++}.` }, 2);
  expect(bodies().map((body) => thinkingIn(body).length)).toEqual([0, 1, 0, 1]);
});

test("Claude 4, which binds nothing, gets all of its thinking", async () => {
  const { model, bodies } = await claude({ name: "claude-sonnet-4-5" });
  await talk(model, { instructions: () => `It is ${clock++}.` }, 2);
  expect(thinkingIn(bodies().at(-1))).toHaveLength(2);
});

test("thinking after an attachment goes back after a restart", async () => {
  const { model, bodies } = await claude();
  const asked = tool({ name: "read", inputSchema: z.object({}), needsApproval: true, execute: () => words(3) });
  const desk = agent({ name: "desk", model, tools: [asked] });
  const path = scratchStorePath();
  const before = await start({ agents: [desk], store: sqliteStore(path) });
  const attachments = [{ data: Buffer.from([255, 0]), mediaType: "image/png" }];
  const { id, pending } = await before.run(desk, "Go", { attachments });
  await before.close();
  const after = await start({ agents: [desk], store: sqliteStore(path) });
  expect((await after.resume(id, { [pending[0].id]: { approve: true } })).output).toBe("Done.");
  expect(thinkingIn(bodies()[1])).toHaveLength(1);
});

test("the instructions, a caller's history and the whole request are marked for the cache", async () => {
  const { model, bodies } = await claude({ calls: 0 });
  const history = [
    { role: "user", content: "Hello" },
    { role: "assistant", content: "Hi." },
  ];
  await talk(model, { instructions: "Be brief.", knowledge: "shop" }, 1, { history });
  const [body] = bodies();
  expect(body.cache_control).toEqual({ type: "ephemeral" });
  const marked = [...body.system, ...blocksOf(body)].filter((block) => block.cache_control);
  expect(marked.map(({ text }) => text)).toEqual(["Be brief.", "Hi."]);
});

test("the user's own life for a mark holds for all, and marks can be switched off", async () => {
  const cacheControl = { type: "ephemeral", ttl: "1h" };
  const long = await claude({ options: { settings: { providerOptions: { anthropic: { cacheControl } } } } });
  const off = await claude({ options: { cacheMarks: false } });
  for (const { model } of [long, off]) await talk(model, { instructions: "Be brief." }, 1);
  expect(long.bodies()[0]).toMatchObject({ cache_control: cacheControl, system: [{ cache_control: cacheControl }] });
  expect(JSON.stringify(off.bodies())).not.toMatch(/cache_control/);
});

test("through OpenRouter, Claude gets a cache mark, and only the thinking that still holds", async () => {
  const call = { id: "t", type: "function", function: { name: "read", arguments: '{"size":1}' } };
  const message = { content: "", tool_calls: [call], reasoning_details: [{ type: "reasoning.text", signature: "s" }] };
  const calling = { body: { choices: [{ message, finish_reason: "tool_calls" }] } };
  const { baseURL, requests } = await mockOpenAI([calling, "Done."]);
  vi.stubEnv("OPENROUTER_BASE_URL", baseURL).stubEnv("OPENROUTER_API_KEY", "k");
  onTestFinished(() => void vi.unstubAllEnvs());
  await talk("openrouter/anthropic/claude-opus-5.5", { instructions: () => `It is ${clock++}.` }, 2);
  expect(requests.map(({ body }) => body.messages.some((one) => one.reasoning_details))).toEqual([false, true, false]);
  expect(requests[0].body.cache_control).toEqual({ type: "ephemeral" });
});

test("a turn whose first thoughts will not be shown again has the history before them marked", async () => {
  const { model, bodies } = await claude({ calls: 0 });
  await talk(model, { reason: { model: scriptedModel(() => '{"steps":["Look."]}') } }, 2);
  expect(blocksOf(bodies()[1]).filter((block) => block.cache_control)).toMatchObject([{ text: "Done." }]);
});

test("on another cloud, which may have no automatic mark, the last message is marked", async () => {
  const { model, bodies } = await claude({ name: "claude-sonnet-4-5", provider: "vertex.anthropic.messages" });
  await talk(model, {}, 1);
  expect(bodies()[1].cache_control).toBeUndefined();
  expect(blocksOf(bodies()[1]).filter((block) => block.cache_control)).toMatchObject([{ type: "tool_result" }]);
});
