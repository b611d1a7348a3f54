import fc from "fast-check";
import { agent, memoryStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { collect, gate, start, textOf } from "../support/world.ts";

const scored = (accuracy, feedback = "Give the amount.") =>
  JSON.stringify({ feedback, accuracy, completeness: 1, relevance: 1, clarity: 1 });
const lastOf = ({ messages }) => String(messages.at(-1).content);
/** Scores an answer by the first of these words that it has. */
const evaluator = (scores) =>
  scriptedModel((request) => {
    const score = scores[Object.keys(scores).find((word) => lastOf(request).includes(word))];
    return typeof score === "number" ? scored(score) : score;
  });
const inTurn = (...replies) => scriptedModel(() => replies.shift());

async function deskWith(options) {
  const desk = agent({ name: "desk", ...options });
  const runtime = await start({ agents: [desk] });
  return {
    runtime,
    run: (input = "Refund order 7", runOptions = {}) => runtime.run(desk, input, runOptions),
    async stream(input = "Refund order 7") {
      const events = await collect(runtime.stream(desk, input));
      return { events, run: events.at(-1).run };
    },
  };
}

describe("reason", () => {
  test.each([
    ["steps", JSON.stringify({ steps: ["Look it up.", "Then pay."] })],
    ["thinking", { reasoning: "Look it up.", text: "Then pay." }],
  ])("%s come before the input, bounded, and are neither streamed nor kept in the session", async (mode, reply) => {
    const model = inTurn("Done.", "Again.");
    const desk = await deskWith({ model, reason: { model: scriptedModel(() => reply), mode, maxChars: 15 } });
    const run = await desk.run("Refund", { sessionId: "s" });
    expect(run).toMatchObject({ reasoning: { steps: ["Look it up.", "Then"] }, usage: { modelCalls: 2 } });
    expect(model.requests[0].messages.map(({ content }) => content)).toEqual([
      expect.stringContaining("Look"),
      "Refund",
    ]);

    const events = await collect(desk.runtime.stream("desk", "More", { sessionId: "s" }));
    expect(textOf(events)).toBe("Again.");
    expect(JSON.stringify(model.requests[1]).match(/Look it up/g)).toHaveLength(1);
  });

  test("that failed is reported, and is not tried again after a pause", async () => {
    const thinker = scriptedModel([new Error("down")]);
    const pay = tool({
      name: "pay",
      description: "Pay.",
      inputSchema: z.object({}),
      needsApproval: true,
      execute: () => "ok",
    });
    const model = scriptedModel([{ toolCalls: [{ name: "pay" }] }, "Paid."]);
    const desk = await deskWith({ model, tools: [pay], reason: { model: thinker } });
    const { id, pending } = await desk.run();
    const run = await desk.runtime.resume(id, { [pending[0].id]: { approve: true } });
    expect(run).toMatchObject({ output: "Paid.", reasoning: { steps: [], error: { code: "MODEL_FAILED" } } });
    expect(thinker.requests).toHaveLength(1);
  });

  test("is not evidence", async () => {
    const reason = { model: inTurn('{"steps":["It is 55."]}') };
    const desk = await deskWith({ model: inTurn("It is 55."), reason, verify: { checks: ["numbers"] } });
    expect((await desk.run()).output).toBe("It is 55. [unverified]");
  });
});

describe("reflect", () => {
  test("a weak answer is revised without tools, and readers and the session get the final one", async () => {
    let paid = 0;
    const pay = tool({ name: "pay", description: "Pay.", inputSchema: z.object({}), execute: () => ++paid });
    const model = inTurn({ toolCalls: [{ name: "pay" }] }, "weak", "good", "good");
    const desk = await deskWith({ model, tools: [pay], reflect: { model: evaluator({ weak: 0.2, good: 0.9 }) } });
    const events = await collect(desk.runtime.stream("desk", "Pay", { sessionId: "s" }));

    expect(events.filter(({ type }) => type.startsWith("text.")).map(({ text }) => text)).toEqual([
      "weak",
      undefined,
      "good",
    ]);
    expect(events.at(-1).run).toMatchObject({
      output: "good",
      usage: { modelCalls: 5 },
      reflection: { status: "passed", revisions: 1, scores: { accuracy: 0.9 } },
    });
    expect(model.requests[2].tools).toEqual([]);
    expect(lastOf(model.requests[2])).toContain("Give the amount.");
    expect(paid).toBe(1);

    await desk.run("Thanks", { sessionId: "s" });
    expect(model.requests[3].messages.at(-2).content).toBe("good");
    expect(JSON.stringify(model.requests[3])).not.toContain("weak");
  });

  test("revisions stop at the limit, and the best answer is kept", async () => {
    const reflect = { model: evaluator({ first: 0.3, second: 0.6, third: 0.1 }) };
    const { run, events } = await (await deskWith({ model: inTurn("first", "second", "third"), reflect })).stream();
    expect(run).toMatchObject({ output: "second", reflection: { status: "below_threshold", revisions: 2 } });
    expect(textOf(events)).toBe("second");
  });

  test.each([new Error("down"), "Looks fine!", scored(7), { refusal: "No." }])(
    "an evaluator's failure (%o) is no score, and the answer is not cached",
    async (reply) => {
      const model = scriptedModel(["draft"]);
      const desk = await deskWith({ model, cache: true, reflect: { model: scriptedModel(() => reply) } });
      const { run, events } = await desk.stream();
      expect(run.output).toBe("draft");
      expect(run.reflection).toEqual({ status: "unscored", revisions: 0, rounds: [], error: expect.anything() });
      expect(events.map(({ type }) => type)).toContain("run.warned");
      await desk.run();
      expect(model.requests).toHaveLength(2);
    },
  );

  test.each(["", { text: "Paying again.", toolCalls: [{ name: "pay" }] }, { text: "Cut", finishReason: "length" }])(
    "a revision that is no answer (%o) leaves the draft",
    async (reply) => {
      const desk = await deskWith({ model: inTurn("weak", reply), reflect: { model: evaluator({ weak: 0 }) } });
      const { run, events } = await desk.stream();
      expect(run).toMatchObject({
        output: "weak",
        reflection: { status: "below_threshold", error: expect.anything() },
      });
      expect(textOf(events)).toBe("weak");
    },
  );

  test("a revision keeps to outputSchema", async () => {
    const desk = await deskWith({
      model: inTurn('{"note":"weak"}', "Sorry!", '{"note":"good"}'),
      outputSchema: z.object({ note: z.string().transform((note) => note.length) }),
      reflect: { model: evaluator({ weak: 0, good: 1 }) },
    });
    expect(await desk.run()).toMatchObject({ output: { note: 4 }, reflection: { status: "passed" } });
  });

  test("it is held to the run's budget", async () => {
    const desk = await deskWith({ model: inTurn("weak"), reflect: { model: evaluator({ weak: 0 }) } });
    expect((await desk.run("Hi", { budget: { modelCalls: 2 } })).error.code).toBe("BUDGET_EXCEEDED");
  });

  test("steering brings a new answer, which does not inherit the old one's score", async () => {
    const [asked, steered] = [gate(), gate()];
    const judge = inTurn(async () => {
      asked.open();
      await steered.opened;
      return scored(1);
    }, scored(0.1));
    const { runtime } = await deskWith({ model: inTurn("old", "new"), reflect: { model: judge, maxRevisions: 0 } });
    const handle = await runtime.spawn("desk", "Hi");
    await asked.opened;
    await handle.steer("In French");
    steered.open();
    expect(await handle.result()).toMatchObject({ output: "new", reflection: { scores: { accuracy: 0.1 } } });
  });

  test("a cache hit has its answer's scores, and another threshold misses", async () => {
    const judge = evaluator({ good: 0.9 });
    const options = { name: "desk", model: scriptedModel(["good"]), cache: true };
    const store = memoryStore();
    for (const [threshold, evaluations] of [
      [0.5, 1],
      [0.5, 1],
      [0.6, 2],
    ]) {
      const runtime = await start({ store, agents: [agent({ ...options, reflect: { model: judge, threshold } })] });
      expect((await runtime.run("desk", "Hi")).reflection.scores.accuracy).toBe(0.9);
      expect(judge.requests).toHaveLength(evaluations);
      await runtime.close();
    }
  });
});

describe("verify", () => {
  async function verified(evidence, answer, options = {}) {
    const look = tool({
      name: "look",
      description: "Look.",
      effect: "read",
      inputSchema: z.object({}),
      execute: () => evidence,
    });
    const model = scriptedModel([{ toolCalls: [{ name: "look" }] }, answer]);
    const verify = { checks: ["urls", "numbers", "code"], ...options };
    const desk = agent({ name: "desk", model, tools: [look], verify });
    const events = await collect((await start({ agents: [desk] })).stream(desk, "Well?"));
    const { run } = events.at(-1);
    expect(textOf(events)).toBe(run.output);
    return run;
  }

  test.each([
    [{ cents: 124950 }, "We paid $1,249.50.", []],
    [{ total: 1249.5 }, "1.249,50 €, or 1 249,50, or about 1,200, but not 1,200.00.", ["1,200.00"]],
    [
      { sales: 1234567, share: 0.153 },
      "$1.2 million (1.23M), 15% of all. Not 1.3 million or 16%.",
      ["1.3 million", "16%"],
    ],
    [[100, 200], "100 and 200, not 100,200.", ["100,200"]],
    ["Due 2027-01-02, in three parts", "1. January 2, 2027\n2. 3 parts, B2B", []],
    ['{"id":12345678901234567890}', "12345678901234567890, not 12345678901234567891", ["12345678901234567891"]],
    ["250", "It is 25.", ["25"]],
    [{ url: "https://shop.example/a_(b)?c=1" }, "See [this](https://SHOP.example/a_(b)?c=1#top).", []],
    [
      "shop.example/returns/",
      "At https://shop.example/returns, or https://shop.example/return.",
      ["https://shop.example/return"],
    ],
    ["https://shop.example.org", "**https://shop.example**", ["https://shop.example"]],
    [
      { doc: "Use\nshop.refund(id)" },
      "```js\nconst paid = await shop.refund(7); // pays it\nshop.undo(paid);\n```",
      ["undo"],
    ],
    ["troupe prune --dry-run", "Run `troupe prune --dry-run`, then `troupe prune --force`.", ["--force"]],
  ])("against %j, %j has the findings %j, and no model is asked", async (evidence, answer, found) => {
    const { verification, usage } = await verified(evidence, answer);
    expect(verification.findings.map(({ text }) => text)).toEqual(found);
    expect(verification.status).toBe(found.length > 0 ? "edited" : "passed");
    expect(usage.modelCalls).toBe(2);
  });

  test("an amount is found however a locale writes it, and its neighbour is not", async () => {
    const locales = fc.constantFrom("en-US", "de-DE", "fr-FR", "en-IN", "de-CH");
    const property = fc.asyncProperty(fc.integer({ min: 1, max: 1e11 }), locales, async (cents, locale) => {
      const write = (amount) => (amount / 100).toLocaleString(locale, { minimumFractionDigits: 2 });
      const { verification } = await verified(
        { total: cents / 100 },
        `It is ${write(cents)}, not ${write(cents + 1)}.`,
      );
      expect(verification.findings.map(({ text }) => text)).toEqual([write(cents + 1)]);
    });
    await fc.assert(property, { seed: 7, numRuns: 100 });
  });

  test.each([
    ["mark", "It is 9. It is 5.", "It is 9. [unverified] It is 5."],
    ["remove", "It is 9. It is 5.", "It is 5."],
    ["remove", "It is 5. Ask Dr. Nine for 9. Bye.", "It is 5. Bye."],
    ["remove", "Costs:\n- 9 each\n- 5 each\n\nBye.", "Costs:\n- 5 each\n\nBye."],
    ["mark", "| a | 9 |\n| b | 5 |", "| a | 9 [unverified] |\n| b | 5 |"],
    ["remove", "Try:\n```\nwipe()\n```\nBye.", "Try:\nBye."],
    ["remove", "It is 9.", "[Nothing in this answer could be verified.]"],
  ])("the editor can %s in %j", async (action, answer, edited) => {
    expect((await verified("5", answer, { action })).output).toBe(edited);
  });

  test.each(["9", "9,", "9. ", "9 999", "`a", "(", " ", "a.", "http://", '"', "[", "```\n", "-"])(
    "a long run of %j is checked, and the findings are bounded",
    async (unit) => {
      const text = unit.repeat(200_000 / unit.length);
      const desk = await deskWith({
        model: inTurn(`11 12 13 \`x\`\n${text}`),
        verify: { checks: ["urls", "numbers", "code"], maxFindings: 2 },
      });
      expect((await desk.run(text)).verification).toMatchObject({ status: "edited", findings: { length: 2 } });
    },
  );

  test("a model checks claims, and must quote the answer", async () => {
    const finds = (quote) => JSON.stringify({ unsupported: [{ quote, reason: "No tool sent one." }] });
    const model = inTurn(finds("An email went out"), finds("I emailed you."));
    const run = await verified("paid", "It is paid. I emailed you.", { checks: ["claims"], model, action: "remove" });
    expect(run.output).toBe("It is paid.");
    expect(run.verification.findings).toEqual([
      { check: "claims", text: "I emailed you.", reason: "No tool sent one.", action: "removed" },
    ]);
  });

  test("a checker's failure is no pass, and the other checks still count", async () => {
    const run = await verified("5", "It is 9.", { checks: ["numbers", "claims"], model: inTurn(new Error("down")) });
    expect(run.output).toBe("It is 9. [unverified]");
    expect(run.verification).toMatchObject({
      status: "incomplete",
      checks: [{ found: 1 }, { error: { code: "MODEL_FAILED" } }],
    });
  });

  test.each([
    ['{"order":9}', 7, "edited"],
    ['{"order":9}', 8, "unsupported"],
    ["Not JSON", 8, "unsupported"],
  ])("a structured answer %s that is edited to %i is checked again", async (draft, order, status) => {
    const outputSchema = z.object({ order: z.int() });
    const desk = await deskWith({
      model: inTurn(draft, JSON.stringify({ order })),
      outputSchema,
      verify: { checks: ["numbers"] },
    });
    expect(await desk.run()).toMatchObject({ output: { order }, verification: { status } });
  });
});

test("reports do not quote what a guard keeps back", async () => {
  const desk = await deskWith({
    model: inTurn("The code is 4711."),
    reason: { model: inTurn('{"steps":["Say 4711."]}') },
    reflect: { model: inTurn(scored(1, "4711 is right.")) },
    verify: { model: inTurn(new Error("Cannot read 4711")) },
    hooks: { post: [() => "Withheld."] },
  });
  const { run, events } = await desk.stream();
  expect(run.verification.findings).toEqual([{ check: "numbers", action: "marked" }]);
  expect(JSON.stringify(events)).not.toMatch(/ 4711|"4711/);
});

test.each([{ reflect: { threshold: 7 } }, { verify: { checks: [] } }, { reason: { mode: "deep" } }])(
  "%j is refused",
  (options) => {
    expect(() => agent({ name: "desk", model: inTurn(), ...options })).toThrow(Object.keys(options)[0]);
  },
);
