import fc from "fast-check";
import { rules } from "troupe";
import { describe, expect, test } from "vitest";
import { toRule } from "../../src/safety/rule.ts";
import { mockOpenAI } from "../support/mock-openai.ts";
import { samples } from "../support/rule-samples.ts";

const context = { signal: new AbortController().signal };
const marked = ({ text, spans }) =>
  spans.reduceRight(
    (rest, { start, end }) => `${rest.slice(0, start)}«${rest.slice(start, end)}»${rest.slice(end)}`,
    text,
  );
const mark = (rule, text) => marked({ text, spans: rule.find(text, context) });

function scanned(rule, pieces) {
  const scanner = rule.scan();
  return [...pieces.map((piece) => scanner.push(piece)), scanner.end()].map(marked);
}

describe.each(samples)("rules.$name()", ({ rule, found, left }) => {
  test("finds the whole value and no more, and leaves lookalikes", () => {
    for (const value of found)
      expect(mark(rule, `Use ${value} now, or ${value}.`)).toBe(`Use «${value}» now, or «${value}».`);
    for (const value of left) expect(mark(rule, `Use ${value} now`)).toBe(`Use ${value} now`);
  });

  test("gets through a megabyte of near misses", () => {
    const units = ["a", "a.", "a@a-", "4", "4111 ", "+1 234567 ", "DE89 ", "1:", "eyJ-", "://a:", "blue  "];
    const text = units.map((unit) => unit.repeat(2 ** 20 / unit.length)).join("\n");
    expect(rule.find(`${text}, ${found[0]}`).at(-1).start).toBe(text.length + 2);
  }, 60_000);
});

test("a card is found next to other numbers", () => {
  expect(mark(rules.card(), "7 4111 1111 1111 1111 123")).toBe("7 «4111 1111 1111 1111» 123");
});

test("a rule's mistaken options are refused when it is made", () => {
  expect(() => rules.phone({ countries: ["UK"] })).toThrow(/countries.0: must be a country's code/);
  expect(() => rules.words([" "])).toThrow(/rules.words\(\) needs a list of words/);
  expect(() => rules.judge({ model: "openai/gpt-5" })).toThrow(/forbids/);
});

describe("a function as a rule", () => {
  test.each([
    [true, "«a b a»"],
    [false, "a b a"],
    [["a"], "«a» b «a»"],
    [[{ start: 2, end: 5 }, "a b"], "«a b a»"],
  ])("may give %j", (finding, expected) => {
    expect(
      mark(
        toRule(() => finding, "X"),
        "a b a",
      ),
    ).toBe(expected);
  });

  test.each([[undefined], [null], [0], ["a"], [["z"]], [[null]], [[{ start: 0, end: 9 }]]])(
    "fails on %j",
    (finding) => {
      expect(() =>
        mark(
          toRule(() => finding, "X"),
          "a b a",
        ),
      ).toThrow(/Return true or false/);
    },
  );
});

describe("a RegExp as a rule", () => {
  test("finds every match whatever its flags, and is left as it was", () => {
    const pattern = /a*/y;
    pattern.lastIndex = 3;
    expect(mark(toRule(pattern, "X"), "a baa")).toBe("«a» b«aa»");
    expect(pattern.lastIndex).toBe(3);
  });

  test.each([
    [/\bcat\b/, ["a ca", "t", "s scat", " cat", "!"], ["a ", "", "cats scat", " ", "«cat»!", ""]],
    [/^id\d/, ["id1", " id"], ["«id1»", " id", ""]],
    [/\d+(?= USD)/, ["pay 12", " US", "D."], ["pay ", "", "«12» USD.", ""]],
    [/(?<=pin )\d\d/, ["1", " pin 1", "2"], ["1", " pin ", "«12»", ""]],
    [/end$/, ["end", " end"], ["", "end ", "«end»"]],
    [/(a)\1/, ["b a", "a b"], ["", "", "b «aa» b"]],
  ])("%s holds back only what it needs", (pattern, pieces, expected) => {
    expect(scanned(toRule(pattern, "X"), pieces)).toEqual(expected);
  });

  test("a match of a megabyte, in small pieces, is read once", () => {
    const pieces = Array(2 ** 18).fill("aaaa");
    expect(scanned(toRule(/a+/, "X"), pieces).join("")).toBe(`«${pieces.join("")}»`);
  }, 60_000);

  test("finds the same in pieces as in the whole, for any pattern, text and split", () => {
    const atom = fc.constantFrom("a", "b", "A", " ", ".", "\\w", "\\s", "[^a]", "😀", "\\n", "(a|b)", "(b)\\1");
    const count = fc.constantFrom("*", "+", "?", "*?", "+?", "{2}", "{1,3}", "{0,40}");
    const { source } = fc.letrec((tie) => ({
      source: fc.array(tie("part"), { minLength: 1, maxLength: 3 }).map((parts) => parts.join("")),
      part: fc.oneof(
        { maxDepth: 2 },
        atom,
        fc.constantFrom("^", "$", "\\b", "\\B"),
        fc.tuple(fc.oneof(atom, tie("group")), count).map((parts) => parts.join("")),
        tie("group"),
        fc.tuple(fc.constantFrom("=", "!", "<=", "<!"), tie("source")).map(([kind, body]) => `(?${kind}${body})`),
      ),
      group: fc.tuple(tie("source"), tie("source")).map((ways) => `(?:${ways.join("|")})`),
    }));
    const flags = fc.constantFrom("", "i", "m", "s", "u", "imsu", "v", "gy");
    const units = fc.constantFrom("a", "a", "b", "A", " ", "\n", "😀");
    const text = fc.array(units, { maxLength: 12, size: "max" }).map((each) => each.join(""));
    const property = fc.property(source, flags, text, fc.integer({ min: 1, max: 4 }), (source, flags, text, size) => {
      const rule = toRule(new RegExp(source, flags), "X");
      const pieces = text.match(new RegExp(`.{1,${size}}`, "gs")) ?? [];
      expect(scanned(rule, pieces).join("")).toBe(mark(rule, text));
    });
    fc.assert(property, { seed: 33, numRuns: 5000 });
  }, 60_000);
});

describe("rules.moderation()", () => {
  const flagged = { body: { results: [{ flagged: true, categories: { violence: true, hate: false } }] } };
  const moderate = async (replies, options = {}) => {
    const { baseURL, requests } = await mockOpenAI(replies);
    const rule = rules.moderation({ baseURL, apiKey: "test", retryDelayMs: 1, ...options });
    return { requests, spans: await rule.find("Some text", context) };
  };

  test("flags the whole text, after an outage has passed", async () => {
    const { requests, spans } = await moderate([{ status: 503, body: {} }, flagged]);
    expect(spans).toEqual([{ start: 0, end: 9, label: "FLAGGED" }]);
    expect(requests[1]).toMatchObject({ url: "/v1/moderations", body: { input: "Some text" } });
  });

  test("counts only the chosen categories", async () => {
    expect((await moderate(flagged, { categories: ["hate"] })).spans).toEqual([]);
  });

  test("fails on a misspelt category, and on a reply without a verdict", async () => {
    await expect(moderate(flagged, { categories: ["hat"] })).rejects.toThrow(/no category "hat"/);
    await expect(moderate({ body: { results: [] } })).rejects.toThrow(/did not send a verdict/);
  });
});
