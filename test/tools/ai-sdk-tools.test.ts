import { createAnthropic } from "@ai-sdk/anthropic";
import { jsonSchema, tool as sdkTool, zodSchema } from "ai";
import { agent, aiSdkModel, openai, policy, rules, sqliteStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { z as z3 } from "zod/v3";
import { deskWith } from "../support/mcp.ts";
import { mockOpenAI } from "../support/mock-openai.ts";
import { functionCall, message, responding } from "../support/responses.ts";
import { scratchFolder, start } from "../support/world.ts";

const hidingEmail = policy({ name: "emails", rule: rules.email(), action: "redact" });
const city = z.object({ city: z.string(), days: z.int().optional() });
const pay = tool({ name: "pay", needsApproval: true, execute: () => "Paid." });
const define = (tools, more = {}) => agent({ name: "desk", model: scriptedModel([]), tools, ...more });

describe("with execute", () => {
  test.each([
    ["zod", city],
    ["zodSchema() of zod 3", zodSchema(z3.object({ city: z3.string(), days: z3.number().optional() }))],
    ["jsonSchema()", jsonSchema(z.toJSONSchema(city))],
    ["a lazy schema", () => zodSchema(city)],
  ])("a tool with %s is offered, checked and run", async (_, inputSchema) => {
    const execute = vi.fn(() => ({ degrees: 20 }));
    const { call, model } = await deskWith({ weather: sdkTool({ description: "The weather", inputSchema, execute }) });
    expect(await call("weather", { city: "Oslo", days: null })).toBe('{"degrees":20}');
    expect(await call("weather", { city: 7 })).toMatch(/Invalid arguments.*city/);
    const options = expect.objectContaining({ toolCallId: expect.any(String), abortSignal: expect.any(AbortSignal) });
    expect(execute.mock.calls).toEqual([[{ city: "Oslo" }, options]]);
    expect(model.requests[0].tools).toMatchObject([
      { description: "The weather", inputSchema: { required: ["city"] } },
    ]);
  });

  test("it is a write unless it says otherwise, may need approval, and without execute is external", async () => {
    const hang = { ...sdkTool({ inputSchema: z.object({}), execute: () => new Promise(() => {}) }), timeoutMs: 10 };
    const { call } = await deskWith({
      hang,
      read: { ...hang, effect: "read" },
      gated: sdkTool({ inputSchema: city, needsApproval: async ({ city }) => city === "Oslo", execute: () => "ran" }),
      ask: sdkTool({ inputSchema: z.object({}) }),
    });
    expect([await call("hang"), await call("ask")]).toEqual(["outcome_unknown", "external"]);
    expect(await call("read")).toMatch(/^Error/);
    expect([await call("gated", { city: "Oslo" }), await call("gated", { city: "Rome" })]).toEqual(["approval", "ran"]);
  });

  test("a generator's last value is the result, which toModelOutput may make an image", async () => {
    const shoot = sdkTool({
      inputSchema: z.object({}),
      async *execute() {
        yield "working";
        yield "AAEC";
      },
      toModelOutput: ({ output }) => ({
        type: "content",
        value: [{ type: "image-data", mediaType: "image/png", data: output }],
      }),
    });
    const { call, model } = await deskWith({ shoot });
    await call("shoot");
    expect(model.requests[1].messages.at(-1).attachments).toEqual([
      { mediaType: "image/png", data: Buffer.of(0, 1, 2) },
    ]);
  });

  test("mistakes are refused by name", () => {
    const weather = sdkTool({ inputSchema: city, execute: () => "" });
    const web_search = createAnthropic().tools.webSearch_20250305();
    expect(() => define([weather])).toThrow("AI SDK tools by name");
    expect(() => define([pay, { pay: weather }])).toThrow('two tools named "pay"');
    expect(() => define([{ old: { ...weather, inputSchema: z3.object({}) } }])).toThrow("zodSchema()");
    expect(() => define([{ web_search: { ...web_search, needsApproval: true } }])).toThrow("without asking");
    expect(() => define([{ web_search }], { policies: { tools: [hidingEmail] } })).toThrow("sub-agent");
  });
});

describe("run by a provider", () => {
  const url = "https://example.com/rates";
  const found = {
    type: "web_search_result",
    url,
    title: "Rates by ann@example.com",
    encrypted_content: "sealed",
    page_age: null,
  };
  const searching = [
    { type: "server_tool_use", id: "s1", name: "web_search", input: { query: "rates" } },
    { type: "web_search_tool_result", tool_use_id: "s1", content: [found] },
  ];
  const said = (stop_reason, ...content) => ({
    body: { type: "message", content, stop_reason, usage: { input_tokens: 1, output_tokens: 1 } },
  });
  const done = { type: "text", text: "Done." };

  async function claude(replies, { settings, ...more } = {}) {
    const { baseURL, requests } = await mockOpenAI(replies);
    const anthropic = createAnthropic({ baseURL, apiKey: "k" });
    const model = aiSdkModel(anthropic("claude"), { stream: false, settings });
    const tools = [pay, { web_search: anthropic.tools.webSearch_20250305({ maxUses: 2 }) }];
    return { desk: define(tools, { model, ...more }), requests };
  }

  test("Claude's search is offered, survives a restart, goes back to it, and is among the sources", async () => {
    const paying = { type: "tool_use", id: "t", name: "pay", input: {} };
    const { desk, requests } = await claude([said("tool_use", ...searching, paying), said("end_turn", done)]);
    const path = `${scratchFolder()}/runs.db`;
    const before = await start({ agents: [desk], store: sqliteStore(path) });
    const { id, pending } = await before.run(desk, "Pay at today's rate");
    await before.close();
    const after = await start({ agents: [desk], store: sqliteStore(path) });
    const run = await after.resume(id, { [pending[0].id]: { approve: true } });

    expect(requests[0].body.tools).toMatchObject([{ name: "pay" }, { type: "web_search_20250305", max_uses: 2 }]);
    expect(requests[1].body.messages[1].content).toMatchObject([...searching, paying]);
    expect(run).toMatchObject({ output: "Done.", sources: [{ source: url, url, title: found.title }] });
  });

  test("a paused search goes on from what it has found", async () => {
    const { desk, requests } = await claude([said("pause_turn", ...searching), said("end_turn", done)]);
    const run = await (await start({ agents: [desk] })).run(desk, "Rates?");
    expect(requests[1].body.messages[1].content).toMatchObject(searching);
    expect(run).toMatchObject({ output: "Done.", sources: [{ url }] });
  });

  test("a session's next turn sends back what was found for an answer", async () => {
    const { desk, requests } = await claude([said("end_turn", ...searching, done), said("end_turn", done)]);
    const runtime = await start({ agents: [desk] });
    for (const input of ["Rates?", "Says who?"]) await runtime.run(desk, input, { sessionId: "s" });
    expect(requests[1].body.messages[1].content).toMatchObject([...searching, done]);
  });

  test("sources pass the output policies, and such an answer is not cached", async () => {
    const more = { cache: true, policies: { output: [hidingEmail] } };
    const { desk, requests } = await claude(said("end_turn", ...searching, done), more);
    const runtime = await start({ agents: [desk] });
    await runtime.run(desk, "Rates?");
    const { sources } = await runtime.run(desk, "Rates?");
    expect([sources, requests.length]).toMatchObject([[{ url, title: expect.not.stringContaining("ann@") }], 2]);
  });

  test("one in the model's settings is offered beside the agent's", async () => {
    const tools = [{ type: "provider", id: "anthropic.web_fetch_20250910", name: "web_fetch", args: {} }];
    const { desk, requests } = await claude(said("end_turn", done), { settings: { tools } });
    await (await start({ agents: [desk] })).run(desk, "Hi");
    expect(requests[0].body.tools.map(({ name }) => name)).toEqual(["pay", "web_search", "web_fetch"]);
  });

  const hosted = (id, args) => ({ type: "provider", id: `openai.${id}`, args });
  const web_search = hosted("web_search", { searchContextSize: "low", filters: { allowedDomains: ["example.com"] } });

  test("OpenAI's run on the Responses API", async () => {
    const search = { type: "web_search_call", id: "ws", action: { sources: [{ url }, { url: `${url}/2` }] } };
    const annotations = [
      { type: "url_citation", url, title: "Rates" },
      { type: "file_citation", filename: "fees.pdf" },
    ];
    const { baseURL, requests } = await mockOpenAI([
      responding([search, functionCall("pay")]),
      responding([message("Done.", { content: [{ type: "output_text", text: "Done.", annotations }] })]),
    ]);
    const files = hosted("file_search", { vectorStoreIds: ["v"], ranking: { scoreThreshold: 0.5 } });
    const model = openai("m", { baseURL, apiKey: "k", api: "responses" });
    const desk = define([pay, { web_search, files, code: hosted("code_interpreter", {}) }], { model });
    const run = await (await start({ agents: [desk] })).run(desk, "Pay", { onPending: () => ({ approve: true }) });

    expect(requests[0].body.tools.slice(1)).toEqual([
      { type: "web_search", search_context_size: "low", filters: { allowed_domains: ["example.com"] } },
      { type: "file_search", vector_store_ids: ["v"], ranking_options: { score_threshold: 0.5 } },
      { type: "code_interpreter", container: { type: "auto" } },
    ]);
    expect(requests[1].body.input).toContainEqual(search);
    expect(run.sources).toMatchObject([{ url, title: "Rates" }, { url: `${url}/2` }, { source: "fees.pdf" }]);
  });

  test("what a searching model cites on Chat Completions is among the sources", async () => {
    const cites = { content: "Done.", annotations: [{ type: "url_citation", url_citation: { url, title: "Rates" } }] };
    const { baseURL } = await mockOpenAI({ body: { choices: [{ message: cites, finish_reason: "stop" }] } });
    const desk = define([], { model: openai("m", { baseURL, apiKey: "k" }) });
    const { sources } = await (await start({ agents: [desk] })).run(desk, "Rates?");
    expect(sources).toEqual([{ source: url, text: "", url, title: "Rates" }]);
  });

  test("a model that cannot run one says so, unless it is a fallback", async () => {
    const { baseURL } = await mockOpenAI("Done.");
    const chat = openai("m", { baseURL, apiKey: "k", api: "chat" });
    const desk = define([{ web_search }], { model: chat });
    const { desk: searcher } = await claude({ status: 401, body: {} }, { name: "searcher", fallback: [chat] });
    const runtime = await start({ agents: [desk, searcher] });
    expect((await runtime.run(desk, "Hi")).error.message).toMatch(/"web_search".*api: "responses"/);
    expect((await runtime.run(searcher, "Hi")).output).toBe("Done.");
  });
});
