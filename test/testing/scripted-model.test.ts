import fc from "fast-check";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { ask, calling, result, user } from "../support/ask.ts";

test("a script picks up where the history stands, as it must in a new process", async () => {
  const script = [{ toolCalls: [{ name: "refund", args: { order: "7" } }] }, "Refunded."];

  const first = await ask(scriptedModel(script));
  expect(first).toEqual({
    text: "",
    toolCalls: [{ id: "call_1_1", name: "refund", arguments: '{"order":"7"}' }],
    finishReason: "tool_calls",
  });

  const second = await ask(scriptedModel(script), { messages: [user, calling("call_1_1"), result("call_1_1")] });
  expect(second).toEqual({ text: "Refunded.", toolCalls: [], finishReason: "stop" });
});

test("text is streamed whole, or in the deltas given", async () => {
  const seen = [];
  const onText = (delta) => seen.push(delta);
  await ask(scriptedModel(["Hello"]), { onText });
  const { text } = await ask(scriptedModel([{ deltas: ["Good", "bye"] }]), { onText });
  expect(seen).toEqual(["Hello", "Good", "bye"]);
  expect(text).toBe("Goodbye");
});

test("a function sees the request, and requests are kept as they arrived", async () => {
  const model = scriptedModel(async ({ messages }) => `You said ${messages.at(-1).content}`);
  const messages = [user];
  expect(await ask(model, { messages })).toMatchObject({ text: "You said Hello" });
  messages.push(user);
  expect(model.requests).toMatchObject([{ messages: [user] }]);
});

test("a reply can be cut off in the middle of broken arguments", async () => {
  const usage = { inputTokens: 3, outputTokens: 4 };
  const toolCalls = [{ id: "a", name: "refund", arguments: '{"or' }];
  const turn = { text: "", toolCalls, finishReason: "length", usage, reasoning: "Hm." };
  expect(await ask(scriptedModel([turn]))).toEqual(turn);
});

test("an Error is thrown, and a faulty script says what is wrong with it", async () => {
  const error = new Error("down");
  await expect(ask(scriptedModel([error]))).rejects.toBe(error);
  await expect(ask(scriptedModel([]))).rejects.toThrow("asked for reply 1, and the script has 0");
  await expect(ask(scriptedModel(() => {}))).rejects.toThrow("gave undefined as reply 1");
  expect(() => scriptedModel("Hi")).toThrow("a list of replies");
});

test("a script that hangs can be cancelled", async () => {
  const controller = new AbortController();
  const reply = ask(
    scriptedModel(() => new Promise(() => {})),
    { signal: controller.signal },
  );
  controller.abort(new Error("cancelled"));
  await expect(reply).rejects.toThrow("cancelled");
});

test.each([
  ["a missing result", [calling("a", "b"), result("a")], '"b" has no result'],
  ["an orphaned result", [result("a")], "not called just before it"],
  ["a duplicate result", [calling("a"), result("a"), result("a")], "second result"],
  ["a misplaced result", [calling("a"), user, result("a")], "no result before message 2"],
  ["two calls with one id", [calling("a", "a"), result("a")], "two tool calls"],
])("%s is refused, as providers refuse it", async (_, history, why) => {
  const model = scriptedModel(() => "Fine.");
  await expect(ask(model, { messages: [user, ...history] })).rejects.toMatchObject({
    code: "MODEL_BAD_REQUEST",
    message: expect.stringContaining(why),
  });
});

test("any paired history is accepted, and refused once a call or result is lost", async () => {
  const model = scriptedModel(() => "Fine.");
  const turns = fc.array(fc.uniqueArray(fc.string(), { minLength: 1, maxLength: 4 }), { minLength: 1 });
  await fc.assert(
    fc.asyncProperty(turns, fc.nat(), async (turns, lost) => {
      const messages = turns.flatMap((ids) => [calling(...ids), ...ids.toReversed().map(result)]);
      expect(await ask(model, { messages })).toMatchObject({ text: "Fine." });
      const broken = messages.toSpliced(lost % messages.length, 1);
      await expect(ask(model, { messages: broken })).rejects.toMatchObject({ code: "MODEL_BAD_REQUEST" });
    }),
    { seed: 1 },
  );
});
