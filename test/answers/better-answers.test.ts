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

  const foundIn = async (evidence, answer) =>
    (await verified(evidence, answer)).verification.findings.map(({ text }) => text);

  test.each([
    ["$1200", "$12", "12"],
    [{ amount: 1200 }, "$12.00", "12.00"],
    [{ amountCents: 1200 }, "$12, not $1200", "1200"],
    ["0.5%", "50%", "50%"],
    [{ fee_percent: 0.5 }, "0.5%, not 50%", "50%"],
    ["0.5 mg", "1 mg, or about 1 mg", "1"],
    ["12.5 mg", "13 mg", "13"],
    ["5 mg", "5 g", "5"],
    ["20.4 mg", "20 mg", "20"],
    ["5-10 days", "$5", "5"],
    ["-5°C", "5°C", "5"],
    [{ balance: -120 }, "Your balance is $120", "120"],
    [{ change: 3 }, "It moved by -3%", "3%"],
    [{ count: 1 }, "100%", "100%"],
    ["½ tablet, 3/4 cup", "¼ tablet, 4/3 cup", "¼", "4/3"],
    ["Q3", "Q4", "4"],
    ["42", "99.", "99"],
    ["30天", "九十天", "九十"],
    ["2027-03-05", "Monday, March 5", "March 5"],
    ["https://shop.example/a", "https://shop.example/a中文/b", "https://shop.example/a中文/b"],
    ["$30 in 14 days", "$14", "14"],
    ["$30", "30 €", "30"],
    ["3 items", "3 months", "3"],
    ["3 months", "3 items", "3"],
    [{ price_usd: 12, note: "20% off for two weeks" }, "12 seats, 20 users, 2 visits", "12", "20", "2"],
    ["12 seats", "$12", "12"],
    [{ itemCount: 3, warranty_months: 24 }, "3 months, 24 days", "3", "24"],
    ["ORD-123, cus_77", "INV-123, sub_77", "123", "77"],
    ["30 CAD, CA$40, $50 CAD", "30 USD, US$40, USD 50", "30", "40", "50"],
    [{ amount: 30, fee_cents: 250, currency: "eur" }, "$30 and $2.50", "30", "2.50"],
    [{ amount: 30, currencyCode: "THB" }, "$30", "30"],
    [{ weightKg: 5, price_usd: 6 }, "5 lb for €6", "5", "6"],
    ["seat 12A", "seat 12C", "12"],
    ["$10/month, 20 mg daily", "$10 per year, 20 mg an hour", "10", "20"],
    ["2 tsp, 10 IU, 20 bps, 5 kWh", "2 tbsp, 10 mg, 20%, 5 kW", "2", "10", "20%", "5"],
    ["9am PST, 2027-03-05T14:30:12Z", "9am EST, 14:30 CET", "9am", "14:30"],
    ["500円", "500 yuan", "500"],
    ["5 km, 6 km, 7 ft, 2 kW", "5 m, 6m, 7 miles, 2 W", "5", "6", "7", "2"],
    ["1,500 kg", "1.5 kg", "1.5"],
    ["1.5 kg", "1,500 kg", "1,500"],
    ["1 500 kg", "500 kg", "500"],
    ["1,400", "about 1,000", "1,000"],
    ["1,190", "over 1,200", "1,200"],
    ["2027-03-05", "2027-05-03", "2027-05-03"],
    ["2027-03-05", "May 3, 2027", "May 3, 2027"],
    ["5 March 2027", "March 5, 2026", "March 5, 2026"],
    ["2027-03-05", "March 5–7", "March 5–7"],
    ["03/05/2027", "05/03/2027", "05/03/2027"],
    ["2027-03-05", "2027年5月3日", "2027年5月3日"],
    ["version 2.4.1", "2.1.4", "2.1.4"],
    ["version 2.10", "version 2.1", "2.1"],
    ["10.0.0.12", "10.0.12.0", "10.0.12.0"],
    ["2027-03-05T14:30:12Z", "a $30 refund within 14 days", "30", "14"],
    ["2027-03-05T14:30:12+02:00", "at 2:00, for 12 people", "2:00", "12"],
    ["05:00", "5pm", "5pm"],
    ["9f30c2d1-14ab-4c55-8e07-a1b2c3d4e5f6 ORD-45 https://shop.example/p/60", "$30, $45, $60", "30", "45", "60"],
    ["commit a1b2c3d", "commit a3b2c1d", "a3b2c1d"],
    ["1. Open it\n2. Close it", "$2", "2"],
    [99, "１９９元", "１９９"],
    [99, "١٩٩ or 1\u200b99", "١٩٩", "1\u200b99"],
    ["twenty-five days", "20 days", "20"],
    ["30 days", "ninety days", "ninety"],
    ["+14155550142", "+1 (415) 555-0124", "+1 (415) 555-0124"],
    ["415-555-0142", "555-415-0142", "555-415-0142"],
    ["item,qty,price\nmug,100,200", "100,200", "100,200"],
    ["https://shop.example/a", "https://shop.example/a，共99元", "99"],
    ["https://shop.example/wiki/", "https://shop.example/wiki/北京", "https://shop.example/wiki/北京"],
    ["shop.refund", '```js\nimport shop from "shoplib";\nshop.refund({ "force": true });\n```', "shoplib", "force"],
  ])("against %j, %j is false", async (evidence, answer, ...found) => {
    expect(await foundIn(evidence, answer)).toEqual(found);
  });

  test.each([
    ["https://shop.example/a", "见https://shop.example/a，或（https://shop.example/a）。https://shop.example/a了解"],
    ["详见https://shop.example/a。谢谢", "“https://shop.example/a”—or https://shop.example/a.[1]"],
    ['<a href="https://shop.example/?a=1&amp;b=x%20y">', "https://shop.example/?a=1&b=x+y"],
    ["https://shop.example/a_b?a=1&b=2", "https://shop.example/a\\_b?a=1&amp;b=2"],
    ["7,https://shop.example/a,30,https://shop.example/b", "https://shop.example/a is $30: https://shop.example/b"],
    ["url,cents,qty\nhttps://shop.example/a,1200,300", "300 at https://shop.example/a, for $12"],
    [{ amount: -45.2, discount: 5, low: -3 }, "You spent $45.20.\nSaved: -$5\nIt was 3°C below zero, or -3°C"],
    ["a month, a dozen, 一百二十五天, 1½ hours, 1e-5", "1 month, 12, 125 days, 90 minutes, 0.00001"],
    ["20270305", "Friday, March 5, 2027"],
    [{ customers: 1500 }, "Wir haben 1.500 Kunden"],
    ["mug,100,200", "100 for $200"],
    ["3 months for 3 items, $40, 5 seconds", "3 items, a total of 40, 5 segundos"],
    [{ seats: 12, price_usd: 12, steps: "1. Open\n2. Close" }, "12 seats, in 2 steps"],
    ["3 items, a fee of 30 applies, 14 jours", "3 mugs, $30, two weeks"],
    [{ warranty_months: 24, sales_last_30_days: 900, discount: 5 }, "2 years, $900, 5%"],
    [{ timeoutMs: 3000, price_per_kg: 4, term: "FY2027" }, "3 seconds, $4, mid-2027"],
    ["$10/month, 20 mg daily", "$10, or $10 monthly, 20 mg a day"],
    ["9am PST, 2027-03-05T14:30:12Z, 17:00", "9am PT, 9:00, 14:30 UTC, 5pm CET"],
    ["ORD-123 ships", "ord-123, ORD123, order 123, #123"],
    [{ amount: 30, fee_cents: 250, currency: "cad" }, "$30, 30 CAD, CA$2.50"],
    ["5 km, timeout 10m, 8 pounds", "5,000 m, 10 minutes, 8 lb"],
    ["Nothing", "Step 1: look [1].\n**2.** Ask [2, 3].\n### 3. Wait[^4]\n(4) Do one of two things: (5) go\n1、好"],
    ["mug, cup", "| # | Item |\n|---|---|\n| 1 | mug |\n| 2 | cup |"],
    ["09:00-17:00", "9am to 5pm, 9–5 p.m., 5:00 PM, 5:00, 17h00, 17 Uhr, 17点"],
    ["from noon to 5.30pm", "12:00 to 17:30"],
    ["March 5, 2027", "2027-03-05, 3/5/2027, 05.03.27, 5. März 2027, 5 de marzo de 2027, 2027年3月5日"],
    ["2027-03-05T14:30:12Z", "Mar. 5th at 2:30 pm, the 5th, 3/5, in March 2027, in 2027, 14:30:12"],
    ["2027-03-05 to 2027-03-07", "March 5–7, 2027, or 5 to 7 March"],
    ["thirty days, two hundred and fifty dollars, twenty-five seats", "30 days, a 30-day trial, $250, 25 seats"],
    ["14 days, 1.5 kg, 48 hours", "two weeks, 1,500 g, 2 days"],
    ["+14155550142", "+1 (415) 555-0142, 415.555.0142, 4155550142, ending in 0142"],
    ["(415) 555-0142, 020 7946 0958", "+14155550142, +44 (0)20 7946 0958"],
    ["v2.4.1 at a1b2c3d4e5f6a7b8", "2.4.1, the 2.4 series, commit a1b2c3d"],
    ["ORD-45 https://shop.example/orders/60", "Orders 45 and #60"],
    [{ price: 1500, count: 199, sales: 35000 }, "1.500 €, １９９个，１，５００元，199，1500，3.5万"],
    [{ total: 1249.5, ratio: 0.30000000000000004 }, "Over $1,200, approx. $1,250, 30%"],
    ["greet(name)", 'Call `greet("user42")`:\n```py\ngreet(\'Ada\')\ngreet(f"say \\"hi\\"")\ngreet("""a\nb""")\n```'],
    ["greet(name)", "```js\n/* Says\n hello */\ngreet(`dear friend`);\n```"],
  ])("against %j, %j is true", async (evidence, answer) => {
    expect(await foundIn(evidence, answer)).toEqual([]);
  });

  test("a moment is found however a locale writes it, and another is not, nor are its parts amounts", async () => {
    const moment = fc.date({ min: new Date("2000-01-01"), max: new Date("2040-01-01"), noInvalidDate: true });
    const locale = fc.constantFrom("en-US", "en-GB", "de-DE", "fr-FR", "es-ES", "pl-PL", "ru-RU", "ja-JP", "ko-KR");
    const style = fc.constantFrom("long", "full");
    const property = fc.asyncProperty(moment, locale, style, async (at, locale, dateStyle) => {
      const write = (ms) =>
        [{ dateStyle }, { timeStyle: "short" }]
          .map((options) => new Date(at.getTime() + ms).toLocaleString(locale, { ...options, timeZone: "UTC" }))
          .join(" / ");
      expect(await foundIn({ at }, `It is ${write(0)}`)).toEqual([]);
      expect(await foundIn(write(0), at.toISOString().slice(0, 16))).toEqual([]);
      expect(await foundIn({ at }, `It is ${write(86_400_000 + 60_000)}`)).toHaveLength(2);
      for (const part of [at.getUTCDate(), at.getUTCMinutes()])
        expect(await foundIn({ at }, `$${part}`)).toHaveLength(1);
    });
    await fc.assert(property, { seed: 16, numRuns: 60 });
  });

  test("an answer that copies its evidence passes, and one that moves a decimal point does not", async () => {
    const amount = fc.tuple(fc.integer({ min: 1, max: 1e7 }), fc.constantFrom("$#", "# mg", "#%", "# days", "EUR #"));
    const write = ([cents, form], times = 1) => form.replace("#", () => ((cents * times) / 100).toLocaleString("en"));
    const figure = fc.oneof(
      amount.map(write),
      fc.uuid(),
      fc.ipV4(),
      fc.webUrl(),
      fc.stringMatching(/^[\d.,:/ +-]{1,12}$/),
    );
    const property = fc.asyncProperty(
      fc.array(figure),
      amount,
      fc.constantFrom(10, 100, 1000),
      async (all, one, times) => {
        const text = `We have ${all.join(" and ")}`;
        expect(await foundIn(text, text)).toEqual([]);
        expect(await foundIn(write(one), write(one, times))).toHaveLength(1);
        expect(await foundIn(write(one, times), write(one))).toHaveLength(1);
      },
    );
    await fc.assert(property, { seed: 16, numRuns: 100 });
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
    ["remove", "It takes approx. 9 days. It is 5.", "It is 5."],
    ["remove", "Am 5. März ist es 9. Gut.", "Gut."],
    ["remove", "Ask J. Doe of Acme Inc. (U.S. Sales) by Jan. 9. It is 5, max. Bye.", "It is 5, max. Bye."],
    ["remove", "No. It is “9.” It is 5.[1] So 9.", "No. It is 5.[1]"],
    ["remove", "**1.** It is 9.\n**2.** 他说「是9。」是5。", "**2.** 是5。"],
    ["remove", "Costs:\n- 9 each\n- 5 each\n\nBye.", "Costs:\n- 5 each\n\nBye."],
    ["mark", "| a | 9 |\n| b | 5 |", "| a | 9 [unverified] |\n| b | 5 |"],
    ["remove", "Try:\n```\nwipe()\n```\nBye.", "Try:\nBye."],
    ["remove", "It is 9.", "[Nothing in this answer could be verified.]"],
  ])("the editor can %s in %j", async (action, answer, edited) => {
    expect((await verified("5", answer, { action })).output).toBe(edited);
  });

  test.each([
    "9",
    "9,",
    "9. ",
    "9 999",
    "`a",
    "(",
    " ",
    "a.",
    "http://",
    '"',
    "[",
    "```\n",
    "-",
    '\\"',
    "a,",
    "1.",
    "one ",
    "９\u200b",
  ])("a long run of %j is checked, and the findings are bounded", async (unit) => {
    const text = unit.repeat(200_000 / unit.length);
    const desk = await deskWith({
      model: inTurn(`11 12 13 \`x\`\n${text}`),
      verify: { checks: ["urls", "numbers", "code"], maxFindings: 2 },
    });
    expect((await desk.run(text)).verification).toMatchObject({ status: "edited", findings: { length: 2 } });
  });

  test("a model checks claims, and must quote the answer", async () => {
    const finds = (quote) => JSON.stringify({ unsupported: [{ quote, reason: "No tool sent one." }] });
    const model = inTurn(finds("An email went out"), finds("I emailed you."));
    const run = await verified("paid", "It is paid. I emailed you.", { checks: ["claims"], model, action: "remove" });
    expect(run.output).toBe("It is paid.");
    expect(run.verification.findings).toEqual([
      { check: "claims", text: "I emailed you.", reason: "No tool sent one.", action: "removed" },
    ]);
  });

  const flags = (...quotes) => JSON.stringify({ unsupported: quotes.map((quote) => ({ quote, reason: "No." })) });

  test("a quote is found whatever the checker does to its punctuation, case and spaces", async () => {
    const model = inTurn(flags("I've emailed you.", 'it is "on its way" - really'));
    const answer = "It is paid. I’ve **emailed**\u00a0you. It is “on its way”—really.";
    const run = await verified("paid", answer, { checks: ["claims"], model, action: "remove" });
    expect(run).toMatchObject({ output: "It is paid.", verification: { status: "edited" } });
  });

  test("a quote that is never found is no pass, and loses none of the others", async () => {
    const model = scriptedModel(() => flags("I emailed you.", "It is free."));
    const run = await verified("paid", "It is paid. I emailed you.", { checks: ["claims"], model, action: "remove" });
    expect(run).toMatchObject({ output: "It is paid.", verification: { status: "incomplete" } });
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
