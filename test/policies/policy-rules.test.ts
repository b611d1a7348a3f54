import fc from "fast-check";
import { policy, rules } from "troupe";
import { describe, expect, test } from "vitest";
import { mockOpenAI } from "../support/mock-openai.ts";
import { samples } from "../support/rule-samples.ts";

const toRule = (rule, name) => policy({ name, rule, action: "redact" }).rule;
const context = { signal: new AbortController().signal };
const marked = ({ text, spans }) =>
  spans.reduceRight(
    (rest, { start, end }) => `${rest.slice(0, start)}«${rest.slice(start, end)}»${rest.slice(end)}`,
    text,
  );
const mark = (rule, text) => marked({ text, spans: rule.find(text, context) });

const cut = (text, size) => text.match(new RegExp(`.{1,${size}}`, "gs")) ?? [];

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

  test("sees through other forms of characters and invisible ones, whole and in pieces", () => {
    const wide = (character) => String.fromCharCode(character.charCodeAt(0) + 0xfee0);
    const digits = (zero) => (character) => character.replace(/\d/, (digit) => String.fromCodePoint(zero + +digit));
    const form = fc.constantFrom(
      (character) => character,
      (character) => character.replace(/[!-~]/, wide).replace(" ", "\u3000"),
      (character) => character.replace(" ", "\u00a0").replace("-", "\u2011"),
      ...[0x660, 0x966, 0x1d7ce].map(digits),
    );
    const gap = fc.constantFrom("", "", "\u200b", "\u00ad", "\u2060\u200e", "\ufeff", "\u{e0041}");
    const disguise = fc.infiniteStream(fc.tuple(gap, form));
    const property = fc.property(
      fc.constantFrom(...found),
      disguise,
      fc.integer({ min: 1, max: 9 }),
      (value, ways, size) => {
        const written = Array.from(value, (character, at) => {
          const [gap, form] = ways.next().value;
          return (at > 0 ? gap : "") + form(character);
        }).join("");
        const text = `ﬁne\u00ad ${written}, ok`;
        expect(mark(rule, text)).toBe(`ﬁne\u00ad «${written}», ok`);
        expect(scanned(rule, cut(text, size)).join("")).toBe(mark(rule, text));
      },
    );
    fc.assert(property, { seed: 16, numRuns: 200 });
  });

  test("finds a value that only an invisible character parts from its neighbours", () => {
    const [value] = found;
    expect(mark(rule, `see\u200b${value}\u200bnow`).match(/«.*»/)[0]).toContain(value);
  });

  test("gets through long runs of invisible and full-width characters, whole and in pieces", () => {
    const text = `${["\u200b", "４\u200b", "eyJ\u200b"].map((unit) => unit.repeat(2 ** 14)).join("")}, ${found[0]}`;
    expect(scanned(rule, cut(text, 3)).join("")).toBe(mark(rule, text));
  });

  test("finds the same in pieces as in the whole, whatever is around a value", () => {
    const around = [
      "Call ",
      "order ",
      " fax",
      "$",
      " ",
      "-",
      ".",
      "(",
      ")",
      "\n",
      "\u200b",
      "😀",
      "ﬃ",
      "７",
      "12",
      "09:30",
    ];
    const part = fc.constantFrom(...found, ...left, ...around, ...around, "2026-03-14", "5550142", "4155550142");
    const text = fc.array(part, { maxLength: 14, size: "max" }).map((parts) => parts.join(""));
    const property = fc.property(text, fc.integer({ min: 1, max: 9 }), (text, size) => {
      expect(scanned(rule, cut(text, size)).join("")).toBe(mark(rule, text));
    });
    fc.assert(property, { seed: 16, numRuns: 500 });
  });

  test("gets through a megabyte of near misses", () => {
    const units = ["a", "a.", "a@a-", "4", "4111 ", "+1 234567 ", "DE89 ", "1:", "eyJ-", "://a:", "blue  "];
    const text = units.map((unit) => unit.repeat(2 ** 20 / unit.length)).join("\n");
    expect(rule.find(`${text}, ${found[0]}`).at(-1).start).toBe(text.length + 2);
  }, 60_000);
});

describe("phone numbers and cards among other numbers", () => {
  const [phone, card] = [rules.phone(), rules.card()];
  const european = rules.phone({ countries: ["DE", "FR", "GB", "IT"] });
  const unmarked = (text) => text.replace(/[«»]/g, "");

  test.each([
    "Ordered 2026-03-14 09:30. Call «212-555-0147».",
    "«212-555-0147» 2026-03-14, 09:30 «212.555.0147» 24 hours",
    "ada,«4155550142»,30",
    "Shipped 4821937560, 9990001234, 2121234567 and 13331234567",
    "«6135550142», «18005550142», «8765550142», «5551234567», «4821937560x12», phone «4821937560», «482-193-7560»",
    "(«415-555-0142»), «(415)555-0142x12», «415 - 555 - 0142» or «415/555-0142 ext. 7»",
    "We reached 15000000 users, so reach us at «21 234 567». See /orders/4155550142, account 4155550142",
    "To order: «800-555-0142»",
    "«001-415-555-0142», «0044 20 7946 0958», «(+44) 20 7946 0958», «+1.4155550142», «+800 1234 5678»",
    "«020 7946 0958», «01.99.00.12.34», «(02) 5550 1234», «030/23125123»",
    "Phone: «555-0142», call me back on «612 34 56 78» 09:30, «91 234 567» (mobile)",
    '{"phoneNumber": "«21234567»", "orderId": 4155550142}',
    "电话：«１３８００１３８０００»。ＴＥＬ«０３ー１２３４ー５６７８»",
    "Call about order 4155550142, invoice no. 2125550147, ORD-4155550142 or #4155550142.",
    "$4155550142, 4155550142 EUR, 2 125 550 147, 2.125.550.147, 41555501.42, +1 200 000",
    "40.71277612, -122.41941551, 203.120.113.45, 10.0.19045.3803, 2026031409",
    "Call 2026-03-14, call 1999-2004, SSN 460-55-0142, ZIP 94105-0142, ISBN 0-306-40615-2",
    "4111 1111 1111 1111, NL91 ABNA 0417 1643 00, 415-555-0142-7788, Nature (2019) 123-145",
  ])("phone: %s", (expected) => {
    expect(mark(phone, unmarked(expected))).toBe(expected);
  });

  test("countries narrow what is found without a word for it", () => {
    const expected = "020 7946 0958, 415-555-0142, tel. «020 7946 0958»";
    expect(mark(rules.phone({ countries: [] }), unmarked(expected))).toBe(expected);
  });

  test.each([
    "7 «4111 1111 1111 1111» 123",
    "ada,«4111111111111111»,12/27 and «4111111111111111» 12/27 «4111111111111111» $50",
    "«3782 822463 10005», «4111.1111.1111.1111», «4111 - 1111 - 1111 - 1111», «2223003122003222»²",
    "500000000009 or my card «500000000009»",
    "The card for this order: «4111111111111111»",
    "Order 4111111111111111, $4111111111111111, 4111111111111111.50, 41111111.11111111",
    "41111111-1111-1111-8abc-0123456789ab, 4111 11 111 11 11 111",
  ])("card: %s", (expected) => {
    expect(mark(card, unmarked(expected))).toBe(expected);
  });

  test("no row of dates, times, amounts, versions and ids has one, and none hides one", () => {
    const date = fc.date({ min: new Date("1990-01-01"), max: new Date("2040-01-01"), noInvalidDate: true });
    const locale = fc.constantFrom("en-US", "en-GB", "de-DE", "sv-SE", "nl-NL", "ja-JP");
    const other = fc.oneof(
      date.map((day) => day.toISOString()),
      date.map((day) => day.toISOString().slice(0, 10)),
      date.map((day) => day.toISOString().slice(0, 10).replaceAll("-", "")),
      fc.tuple(date, locale).map(([day, name]) => day.toLocaleString(name, { timeZone: "UTC" })),
      fc.tuple(date, locale).map(([day, name]) => day.toLocaleDateString(name, { timeZone: "UTC" })),
      fc.integer({ min: 0, max: 1e13 }).map((cents) => (cents / 100).toFixed(2)),
      fc.array(fc.nat(255), { minLength: 3, maxLength: 4 }).map((parts) => `v${parts.join(".")}`),
      fc.ipV4(),
      fc.uuid(),
    );
    const property = fc.property(other, other, fc.constantFrom(" ", " - ", ", ", "\t"), (first, second, gap) => {
      for (const rule of [phone, european, card]) expect(rule.find(first + gap + second)).toEqual([]);
      for (const [rule, value] of [
        [phone, "212-555-0147"],
        [card, "4111 1111 1111 1111"],
      ])
        expect(mark(rule, [first, value, second].join(gap))).toBe([first, `«${value}»`, second].join(gap));
    });
    fc.assert(property, { seed: 16, numRuns: 3000 });
  });
});

test("a version is no IP address, and a soft hyphen ends no word", () => {
  expect(mark(rules.ip(), "version 1.2.3.4 at 1.2.3.4")).toBe("version 1.2.3.4 at «1.2.3.4»");
  expect(mark(rules.words(["blue", "fine"]), "blue\u00adberry ﬁne")).toBe("blue\u00adberry «ﬁne»");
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
      // A policy refuses a pattern that can match no characters, such as /^/. No text has a "z".
      const rule = toRule(new RegExp(`${source}|z`, flags), "X");
      expect(scanned(rule, cut(text, size)).join("")).toBe(mark(rule, text));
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
