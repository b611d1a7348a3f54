import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import fc from "fast-check";
import { agent, openai, policy, rules } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { ask } from "../support/ask.ts";
import { chunk, mockOpenAI } from "../support/mock-openai.ts";
import { start } from "../support/world.ts";

const thinking = (...pieces) => pieces.map((reasoning_content) => chunk({ reasoning_content }));
const saying = (...pieces) => [...pieces.map((content) => chunk({ content })), chunk({}, "stop")];
const viaSdk = ({ baseURL }) => createOpenAICompatible({ name: "acme", baseURL })("m");
const viaChat = ({ baseURL }) => openai("m", { baseURL, stream: true });

/** A run's text and reasoning events, with neighbours of one type joined. */
async function heard(model, options = {}) {
  const desk = agent({ name: "desk", model, ...options });
  const runtime = await start({ agents: [desk], modelRetryDelayMs: 1 });
  const events = [];
  for await (const { type, text = "" } of runtime.stream(desk, "Hi")) {
    if (events.at(-1)?.[0] === type) events.at(-1)[1] += text;
    else if (/^(text|reasoning)\./.test(type)) events.push([type, text]);
  }
  return events;
}

const EASY_FOUR = [
  ["reasoning.delta", "Easy."],
  ["text.delta", "Four."],
];

test.each([
  ["Chat", viaChat, [...thinking("Ea", "sy."), ...saying("Four.")]],
  ["tags in Chat", viaChat, saying("<th", "ink>Easy.</th", "ink>\n\n", "Four.")],
  ["the AI SDK", viaSdk, [...thinking("Ea", "sy."), ...saying("Four.")]],
  ["tags in the AI SDK", viaSdk, saying("<think>", "Easy.", "</think>Four.")],
  [
    "Responses",
    ({ baseURL }) => openai("m", { baseURL, api: "responses" }),
    [
      { type: "response.reasoning_summary_text.delta", delta: "Easy." },
      { type: "response.completed", response: { output: [{ type: "message", content: [{ text: "Four." }] }] } },
    ],
  ],
])("reasoning from %s is streamed apart from the text", async (_, via, chunks) => {
  expect(await heard(via(await mockOpenAI({ chunks })))).toEqual(EASY_FOUR);
});

test("the reasoning of a model that gives it only with its reply comes before the text", async () => {
  const generate = async () => ({ text: "Four.", reasoning: "Easy.", toolCalls: [], finishReason: "stop" });
  expect(await heard({ id: "own/m", generate })).toEqual(EASY_FOUR);
  expect(await heard(scriptedModel([{ text: "Four.", reasoning: "Easy." }]))).toEqual(EASY_FOUR);
});

test("the reasoning of an attempt that failed is taken back", async () => {
  const chunks = [...thinking("Easy."), ...saying("Four.")];
  const mock = await mockOpenAI([{ chunks: thinking("Hmm"), end: "close" }, { chunks }]);
  expect(await heard(viaChat(mock))).toEqual([["reasoning.delta", "Hmm"], ["reasoning.reset", ""], ...EASY_FOUR]);
});

const leaking = { chunks: [...thinking("She is ann@exam", "ple.com, I think"), ...saying("Done.")] };

test("an output policy rewrites reasoning as it does text", async () => {
  const policies = { output: [policy({ name: "mail", rule: rules.email(), action: "redact" })] };
  expect(await heard(viaChat(await mockOpenAI(leaking)), { policies })).toEqual([
    ["reasoning.delta", expect.stringMatching(/^She is [^@]+, I think$/)],
    ["text.delta", "Done."],
  ]);
});

test.each([
  [
    "a policy that blocks it",
    { policies: { output: [policy({ name: "mail", rule: rules.email(), action: "block" })] } },
  ],
  ["a hook that may rewrite the answer", { hooks: { post: [(answer) => answer] } }],
])("reasoning is not shown past %s", async (_, options) => {
  const events = await heard(viaChat(await mockOpenAI(leaking)), options);
  expect(JSON.stringify(events)).not.toMatch(/ann|think/);
  expect(events.at(-1)).toEqual(["text.delta", "Done."]);
});

test("a structured answer is read after its think block", async () => {
  const model = viaChat(await mockOpenAI('<think>\n{"total":1}?\n</think>\n\n{"total":12}'));
  const desk = agent({ name: "desk", model, outputSchema: z.object({ total: z.number() }) });
  expect((await (await start({ agents: [desk] })).run(desk, "Add.")).output).toEqual({ total: 12 });
});

test.each([
  ["\n<think>\nEasy.\n</think>\n\nFour.", "Easy.", "Four."],
  ["<thought>Easy.</thought>Four.", "Easy.", "Four."],
  ["[THINK]Easy.[/THINK]Four.", "Easy.", "Four."],
  ["Write <think>this</think>.", undefined, "Write <think>this</think>."],
  ["<think> opens reasoning.", undefined, "<think> opens reasoning."],
  ["<thin", undefined, "<thin"],
  ["```\n</think>\n```", undefined, "```\n</think>\n```"],
])("%j is read the same however it is cut into pieces", async (whole, reasoning, text) => {
  let pieces = [];
  const { baseURL } = await mockOpenAI(() => ({ chunks: saying(...pieces) }));
  const model = openai("m", { baseURL, stream: true });
  const property = fc.asyncProperty(fc.array(fc.nat(whole.length)), async (cuts) => {
    pieces = [0, ...cuts.sort((a, b) => a - b)].map((from, at, all) => whole.slice(from, all[at + 1]));
    let said = "";
    const reply = await ask(model, { onText: (piece) => (said += piece) });
    expect([reply.reasoning, reply.text, said]).toEqual([reasoning, text, text]);
  });
  await fc.assert(property, { seed: 1, numRuns: 15 });
});

test("reasoning whose opening tag was in the prompt, or that was cut off, is no answer", async () => {
  const { baseURL } = await mockOpenAI([
    "Easy.\n</think>\n\nFour.",
    { chunks: [chunk({ content: "<think>Ea" }, "length")] },
  ]);
  const model = openai("m", { baseURL });
  expect(await ask(model)).toMatchObject({ reasoning: "Easy.", text: "Four." });
  expect(await ask(model, { stream: true })).toMatchObject({ reasoning: "Ea", text: "", finishReason: "length" });
});
