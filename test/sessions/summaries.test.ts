import { sqliteStore, TroupeError, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { asksForSummary, chatting, read, readsOnce, summaryOf, textIn, tokensIn, words } from "../support/context.ts";
import { collect, gate, scratchStorePath } from "../support/world.ts";

const aMoment = () => new Promise((resolve) => setImmediate(resolve));

async function talk(say, turns, from = 1) {
  const runs = [];
  for (let turn = from; turn < from + turns; turn++) {
    runs.push(await say(`Turn ${turn}.`));
    await aMoment();
  }
  expect(new Set(runs.map(({ status }) => status))).toEqual(new Set(["SUCCEEDED"]));
  return runs;
}

test.each([0, 1, 2, 3, 4, 5])("maxHistoryTurns: %i keeps calls and their results together", async (maxHistoryTurns) => {
  const { model, say } = await chatting(readsOnce(1), { maxHistoryTurns });
  await talk(say, 5);
  const earlier = Array(Math.min(maxHistoryTurns, 4)).fill(["user", "assistant", "tool", "assistant"]);
  const { messages } = model.requests.at(-1);
  expect(messages.map(({ role }) => role)).toEqual([...earlier.flat(), "user", "assistant", "tool"]);
  expect(messages[0].content).toBe(`Turn ${5 - earlier.length}.`);
});

test("through many summaries, every turn is either summarised once or in the prompt, and passages are verbatim", async () => {
  const summaryModel = scriptedModel(() => summaryOf("They read.", ["Turn 1.", "Never said."]));
  const { model, say } = await chatting(readsOnce(60), { contextBudget: 1000, summaryModel });
  await talk(say, 40);

  const last = model.requests.at(-1);
  expect(last.messages[0].content).toContain(summaryOf("They read.", ["Turn 1."]));
  expect(summaryModel.requests.length).toBeGreaterThan(5);
  const turnsIn = ({ messages }) =>
    textIn({ messages: messages.filter(({ content }) => !content.startsWith("A summary")) }).match(/Turn \d+/g);
  const seen = new Set([...summaryModel.requests, last].flatMap(turnsIn));
  expect([...seen]).toEqual(Array.from({ length: 40 }, (_, n) => `Turn ${n + 1}`));
  const summarised = summaryModel.requests.flatMap(turnsIn);
  expect(summarised).toEqual([...new Set(summarised)]);
  expect(Math.max(...[...model.requests, ...summaryModel.requests].map(tokensIn))).toBeLessThanOrEqual(1000);
});

test("turns that arrive during a slow summary do not wait for it, and are not lost", async () => {
  const slow = gate();
  const summaryModel = scriptedModel(() => slow.opened.then(() => summaryOf("So far.")));
  const { model, say } = await chatting(readsOnce(60), { contextBudget: 1000, summaryModel });
  await talk(say, 20);
  expect(summaryModel.requests).toHaveLength(1);
  expect(model.requests.at(-1).messages[0].content).toMatch(/^Turn 1\d/);

  slow.open();
  await talk(say, 3, 21);
  const seen = [...summaryModel.requests, model.requests.at(-1)].map(textIn).join();
  for (let turn = 1; turn <= 23; turn++) expect(seen).toContain(`Turn ${turn}.`);
});

test("a turn that is summarised while it is paused resumes with its call and its result", async () => {
  const execute = vi.fn(() => "Paid.");
  const pay = tool({ name: "pay", inputSchema: z.object({}), needsApproval: true, execute });
  const summaryModel = scriptedModel(() => summaryOf("A payment waits."));
  const script = (request) =>
    request.messages.at(-1).content === "Pay" ? { toolCalls: [{ name: "pay" }] } : readsOnce(60)(request);
  const { model, runtime, say } = await chatting(script, { contextBudget: 1000, summaryModel, tools: [pay, read()] });
  const { id, pending } = await say("Pay");
  await talk(say, 12);
  expect(textIn(summaryModel.requests[0])).toMatch(/waiting for approval/);

  expect((await runtime.resume(id, { [pending[0].id]: { approve: true } })).output).toBe("Done.");
  await talk(say, 1);
  expect(textIn(model.requests.at(-1))).toMatch(/A payment waits.*Pay\n\nPaid\./s);
  expect(execute).toHaveBeenCalledOnce();
});

test("a summary is retried, outlives its runtime, and is counted once in a later turn's usage", async () => {
  const path = scratchStorePath();
  let failures = 1;
  const summaryModel = scriptedModel(() =>
    failures-- > 0
      ? new TroupeError("MODEL_UNAVAILABLE", "Busy.")
      : { text: summaryOf("Kept."), usage: { inputTokens: 7, outputTokens: 3 } },
  );
  const open = () =>
    chatting(
      () => "Hi.",
      { contextBudget: 1000, summaryModel },
      { store: sqliteStore(path), modelRetryDelayMs: 20, drainMs: 5000 },
    );
  const before = await open();
  await before.say(words(600));
  await before.say("Next");
  await before.runtime.close();

  const after = await open();
  const runs = [await after.say("One", { budget: { modelCalls: 1 } }), await after.say("Two")];
  expect(runs.map(({ output, usage }) => [output, usage.inputTokens, usage.modelCalls])).toEqual([
    ["Hi.", 7, 2],
    ["Hi.", 0, 1],
  ]);
  expect(textIn(after.model.requests[0])).toMatch(/Kept\..*\nNext\nHi\.\nOne$/);
});

test("a model that does not understand summaries costs only the oldest turns, a warning and few requests", async () => {
  const { model, runtime, desk, say } = await chatting(() => words(100), { contextBudget: 1000 });
  const events = [];
  await talk(async (text) => {
    events.push(...(await collect(runtime.stream(desk, text, { sessionId: "s", userId: "u" }))));
    return events.at(-1).run;
  }, 40);
  await say("Last");

  expect(model.requests.filter(asksForSummary).length).toBeLessThan(8);
  expect(events).toContainEqual(expect.objectContaining({ type: "run.warned", code: "INVALID_OUTPUT" }));
  expect(model.requests.findLast((request) => !asksForSummary(request)).messages[0].content).toMatch(/^Turn 3\d/);
});

test("a turn larger than the budget, and a summary that runs on, are both cut to fit", async () => {
  const summaryModel = scriptedModel(() => summaryOf(words(5000, "gist")));
  const { model, say } = await chatting(readsOnce(5000), { contextBudget: 1000, summaryModel });
  await talk(say, 5);
  expect(textIn(model.requests.at(-1))).toMatch(/gist/);
  expect(Math.max(...[...model.requests, ...summaryModel.requests].map(tokensIn))).toBeLessThanOrEqual(1000);
});

test("close aborts a summary that outlasts drainMs", async () => {
  const signals = [];
  const summaryModel = scriptedModel((_, { signal }) => new Promise(() => signals.push(signal)));
  const { runtime, say } = await chatting(readsOnce(60), { contextBudget: 1000, summaryModel });
  await talk(say, 10);
  await runtime.close({ drainMs: 5 });
  expect(signals.map(({ aborted }) => aborted)).toEqual([true]);
});

test.each(Array.from({ length: 25 }, (_, n) => n + 1))(
  "random turns, cancels, pauses and budgets always give a valid prompt (seed %i)",
  async (seed) => {
    let state = seed * 7919;
    const below = (limit) => {
      state = (state * 48_271) % 2_147_483_647;
      return state % limit;
    };
    const contextBudget = 400 + below(2000);
    const running = new Map();
    const faults = [];
    let input = "";
    let controller = new AbortController();
    let accepted = 0;
    const script = async (request) => {
      accepted++;
      for (let wait = below(3); wait > 0; wait--) await aMoment();
      if (asksForSummary(request) && below(8) === 0) throw new TroupeError("MODEL_BAD_REQUEST", "Refused.");
      if (asksForSummary(request)) return below(4) ? summaryOf(words(1 + below(600))) : "What?";
      const own = request.messages.findLastIndex(({ role }) => role === "user");
      if (request.messages[own].content !== input) faults.push("the input is missing");
      if (below(12) === 0) controller.abort();
      if (request.messages.length - own > 6 || below(3) === 0) return words(1 + below(200));
      const call = () =>
        below(6) ? { name: "read", args: { size: below(3) ? below(80) : below(4000) } } : { name: "pay" };
      return { toolCalls: Array.from({ length: 1 + below(3) }, call) };
    };
    const pay = tool({ name: "pay", inputSchema: z.object({}), needsApproval: true, execute: () => "Paid." });
    const cancelling = read(({ size }) => {
      if (below(15) === 0) controller.abort();
      return words(size);
    });
    const maxHistoryTurns = below(4) ? undefined : below(6);
    const options = { contextBudget, maxHistoryTurns, tools: [cancelling, pay] };
    const { model, runtime, say } = await chatting(script, options);

    for (let turn = 0; turn < 30; turn++) {
      controller = new AbortController();
      const [paused] = below(3) ? [] : running.values();
      running.delete(paused?.run.id);
      input = paused?.input ?? `Turn ${turn} ${words(below(60))}`;
      const answers = paused?.run.pending.map(({ id }) => [id, { approve: below(2) === 0 }]);
      const run = await (!paused
        ? say(input, { signal: controller.signal })
        : below(4)
          ? runtime.resume(paused.run.id, Object.fromEntries(answers))
          : runtime.cancel(paused.run.id));
      if (run.status === "PAUSED") running.set(run.id, { run, input });
      // The scripted model fails a run whose calls and results are not paired.
      if (run.status === "FAILED" && run.error.code !== "CONTEXT_BUDGET_EXCEEDED") faults.push(run.error);
      for (let wait = 0; wait < 3; wait++) await aMoment();
    }
    expect(faults).toEqual([]);
    // A request for a summary that the scripted model refuses fails no run, and never reaches the script.
    expect(accepted).toBe(model.requests.length);
    expect(Math.max(...model.requests.map(tokensIn))).toBeLessThanOrEqual(contextBudget);
    expect(new Set(model.requests.map(({ messages }) => messages.find(({ role }) => role !== "system").role))).toEqual(
      new Set(["user"]),
    );
  },
);
