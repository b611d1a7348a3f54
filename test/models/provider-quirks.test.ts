import { openai } from "troupe";
import { expect, test } from "vitest";
import { z } from "zod";
import { payAcrossRestart, payDesk, runOnce } from "../support/desk.ts";
import { chunk, mockOpenAI } from "../support/mock-openai.ts";

const SEVEN = '{"order":"7"}';
const call = (args, more = {}, name = "pay") =>
  chunk({ tool_calls: [{ function: { name, arguments: args }, ...more }] });
const end = (reason) => chunk({}, reason);
const on = ({ baseURL }, options = {}) => openai("m", { baseURL, stream: true, ...options });

async function play(first, options = {}) {
  const mock = await mockOpenAI([first, "Done."]);
  const { desk, paid } = payDesk(on(mock), options);
  return { run: await runOnce(desk), paid, requests: mock.requests };
}

test("calls with no index and an empty id run, each under an id of its own", async () => {
  const { paid, requests } = await play({
    chunks: [call(SEVEN, { id: "" }), call('{"order":"8"}', { id: "" }), end("stop")],
  });
  const [, { tool_calls }, ...results] = requests[1].body.messages;
  expect(paid).toEqual([{ order: "7" }, { order: "8" }]);
  expect(results.map((result) => result.tool_call_id)).toEqual(tool_calls.map(({ id }) => id));
  expect(new Set(["", ...tool_calls.map(({ id }) => id)]).size).toBe(3);
});

test.each([
  ["empty text first", [chunk({ content: "" }), call(SEVEN)]],
  ["a sentence first", [chunk({ content: "One moment." }), call(SEVEN)]],
  ["its name in every fragment", [call('{"order"', { index: 0, id: "a" }), call(':"7"}', { index: 0 })]],
  ["a null name later", [call('{"order"', { index: 0, id: "a" }), call(':"7"}', { index: 0 }, null)]],
])("a call with %s runs once, and the model is asked again", async (_, chunks) => {
  const { run, paid } = await play({ chunks: [...chunks, end("stop")] });
  expect([run.output, paid]).toEqual(["Done.", [{ order: "7" }]]);
});

const error = { code: 500, message: "Upstream fell over" };
test.each([{ body: { error } }, { chunks: [chunk({ content: "Half" }), { error }] }])(
  "an error inside a success is retried, and is never the answer: %j",
  async (reply) => {
    expect((await play(reply)).run.output).toBe("Done.");
    const run = await runOnce(payDesk(on(await mockOpenAI(reply))).desk);
    expect(run).toMatchObject({
      status: "FAILED",
      error: { code: "MODEL_UNAVAILABLE", message: expect.stringContaining(error.message) },
    });
    expect(run.output).toBeUndefined();
  },
);

const signature = { google: { thought_signature: "c2ln" } };
const thoughtful = {
  chunks: [
    chunk({ reasoning_content: "Pay it." }),
    call(SEVEN, { id: "a" }),
    chunk({ tool_calls: [{ extra_content: signature }] }, "tool_calls"),
  ],
};

test.each([
  [true, "Pay it."],
  [false, undefined],
])("after a restart a signature goes back, and reasoning if echoReasoning is %s", async (echoReasoning, reasoning) => {
  const mock = await mockOpenAI([thoughtful, "Done."]);
  expect((await payAcrossRestart(on(mock), on(mock, { echoReasoning }))).output).toBe("Done.");
  const sent = mock.requests[1].body.messages[1];
  expect([sent.reasoning_content, sent.tool_calls[0].extra_content]).toEqual([reasoning, signature]);
});

test("a run that resumes on another provider sends it neither", async () => {
  const other = await mockOpenAI("Done.");
  await payAcrossRestart(on(await mockOpenAI(thoughtful)), on(other));
  expect(JSON.stringify(other.requests[0].body)).not.toMatch(/Pay it|c2ln/);
});

test("a record keeps its value schema, and a union is sent as anyOf", async () => {
  const by = z.discriminatedUnion("kind", [
    z.object({ kind: z.literal("card") }),
    z.object({ kind: z.literal("cash") }),
  ]);
  const { requests } = await play("Done.", { inputSchema: z.object({ tags: z.record(z.string(), z.string()), by }) });
  expect(requests[0].body.tools[0].function).toMatchObject({
    strict: false,
    parameters: { properties: { tags: { additionalProperties: { type: "string" } }, by: { anyOf: [{}, {}] } } },
  });
});

test("empty arguments are an empty object, which a tool with required fields refuses", async () => {
  const empty = { chunks: [call(""), end("tool_calls")] };
  expect((await play(empty, { inputSchema: z.object({}) })).paid).toEqual([{}]);
  const { paid, requests } = await play(empty);
  expect(paid).toEqual([]);
  expect(requests[1].body.messages.at(-1).content).toMatch(/^Error: .*order/);
});

test.each([
  [{ chunks: [call('{"order":"7'), end("length")] }, /cut off at its length limit/],
  [{ chunks: [call(SEVEN), end("length")] }, /cut off at its length limit/],
  [{ chunks: [call('{"order":"7'), end("tool_calls")] }, /not valid JSON/],
  [{ chunks: [call(SEVEN)], end: "reset" }, /^Pay order 7$/],
])("arguments that were cut off are never run, and the model is asked again: %#", async (reply, told) => {
  const { run, paid, requests } = await play(reply);
  expect([run.output, paid, requests.length]).toEqual(["Done.", [], 2]);
  expect(requests[1].body.messages.at(-1).content).toMatch(told);
});
