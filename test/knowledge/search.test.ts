import fc from "fast-check";
import { openaiEmbedder } from "troupe";
import { expect, test, vi } from "vitest";
import { mockOpenAI } from "../support/mock-openai.ts";
import { recordingLogger, start } from "../support/world.ts";

const found = async (base, query) => (await base.search(query)).map(({ document }) => document);
const chapters = (count, text) => Array.from({ length: count }, (_, at) => `# ${at}\n${text(at)}`).join("\n");

/** Knows that money and refunds are one subject. */
const embedderOf = (id, flipped = false) => ({
  id,
  embed: vi.fn(async (texts) => texts.map((text) => (/money|refund/i.test(text) !== flipped ? [3, 0] : [0, 3]))),
});

async function filled(options = {}, embedder?) {
  const runtime = await start(options);
  const base = runtime.knowledge({ name: "kb", embedder });
  const documents = {
    en: "Refunds are paid weekly.",
    zh: "用户喜欢喝绿茶和iPhone",
    ja: "東京に住んでいます",
    th: "ฉันชอบกินข้าวผัด",
    hi: "मुझे चाय पसंद है",
    fr: "Le café est fermé.",
    tea: "Un thé vert.",
  };
  for (const [name, text] of Object.entries(documents)) await base.addText(name, text);
  return { runtime, base };
}

test.each([
  ["When are the refunded?", "en"],
  ["茶", "zh"],
  ["他爱喝什么绿茶？", "zh"],
  ["ｉｐｈｏｎｅ", "zh"],
  ["東京", "ja"],
  ["ข้าวผัด", "th"],
  ["चाय", "hi"],
  ["CAFE", "fr"],
  ["du thé", "tea"],
  ['text: "refund* NOT (NEAR', "en"],
  [`${"filler ".repeat(100_000)}refund`, "en"],
])("with no embedder, query %# finds its document first", async (query, document) => {
  expect((await found((await filled()).base, query))[0]).toBe(document);
});

test.each([
  ["Straße", "STRASSE"],
  ["IŞIK İzmir", "ışık"],
  ["İzmir", "izmir"],
  ["Wrocław", "WROCLAW"],
  ["Tromsø", "tromso"],
  ["Đường", "duong"],
  ["cœur", "coeur"],
  ["re\u0301sume\u0301", "résumé"],
  ["Οδός", "ΟΔΟΣ"],
  ["Ёлка", "елка"],
  ["за\u0301мок", "замок"],
  ["ᲡᲐᲥᲐᲠᲗᲕᲔᲚᲝ", "საქართველო"],
  ["שָׁלוֹם", "שלום"],
  ["كِتَاب", "کتاب"],
  ["أسعـــار", "اسعار"],
  ["مدرسة", "مدرسه"],
  ["کتاب\u200cها", "کتابها"],
  ["٢٠٢٧", "2027"],
  ["४२", "۴۲"],
  ["ज़रूरी", "जरूरी"],
  ["ﾘﾝｺﾞ", "りんご"],
  ["guar\u00adan\u200btee", "guarantee"],
  ["ﬁnance", "Finance"],
  ["CO₂", "co2"],
  ["Acme™", "acme"],
  ["warranty¹", "warranty"],
  ["㎏", "kg"],
])("%s and %s find each other", async (one, other) => {
  const base = (await start({})).knowledge("kb");
  for (const [name, text] of Object.entries({ one, other, third: "Something else." })) await base.addText(name, text);
  for (const query of [one, other]) expect((await found(base, query)).sort()).toEqual(["one", "other"]);
});

test.each([
  ["कम", "काम"],
  ["か", "が"],
  ["밤", "방"],
])("spelling still counts: %s is not found by %s", async (text, query) => {
  const base = (await start({})).knowledge("kb");
  await base.addText("word", text);
  expect(await found(base, query)).toEqual([]);
});

test("any word is found in capitals, in small letters and with its accents apart", async () => {
  const base = (await start({})).knowledge("kb");
  const letter = fc.integer({ min: 0x41, max: 0x58f }).map(String.fromCodePoint);
  const word = fc.string({ unit: letter.filter((each) => /[\p{Lu}\p{Ll}]/u.test(each)), minLength: 1 });
  const property = fc.asyncProperty(word, async (text) => {
    await base.addText("word", text);
    for (const query of [text.toUpperCase(), text.toLowerCase(), text.normalize("NFD")])
      expect(await found(base, query)).toEqual(["word"]);
  });
  await fc.assert(property, { seed: 6 });
});

test("the best passage is found however old it is, and however common its words are", async () => {
  const base = (await start({})).knowledge("kb");
  const others = ["A refund was made for some order.", "Another order came under a policy."];
  await base.addText(
    "book",
    chapters(6000, (at) => (at === 0 ? "Refund policy: refund." : others[at % 2])),
  );
  for (const query of ["refund", "refund policy", "refund policy order"])
    expect((await base.search(query))[0].text).toBe("Refund policy: refund.");
});

test("an index that has followed changes ranks as a new one does", async () => {
  const runtime = await start({});
  const text = fc.array(fc.constantFrom("tea", "milk", "jam", "rye"), { minLength: 1 }).map((all) => all.join(" "));
  let count = 0;
  const property = fc.asyncProperty(fc.array(fc.tuple(fc.nat(4), text)), text, async (changes, query) => {
    const [followed, fresh] = [runtime.knowledge(`a${++count}`), runtime.knowledge(`b${count}`)];
    for (const [name, text] of changes) {
      for (const base of [followed, fresh]) await base.addText(`${name}`, `${text}${" x".repeat(name * 11)}`);
      await followed.search(text);
    }
    expect(await found(followed, query)).toEqual(await found(fresh, query));
  });
  await fc.assert(property, { seed: 6, numRuns: 30 });
});

test("no query is taken for syntax", async () => {
  const { base } = await filled();
  const piece = fc.oneof(
    fc.constantFrom('"', "*", "^", " OR ", "\0", "(", ":", "\u0301", "\ud800"),
    fc.string({ unit: "binary" }),
  );
  await fc.assert(
    fc.asyncProperty(fc.array(piece), async (pieces) => {
      expect(await found(base, `${pieces.join("")} weekly`)).toContain("en");
    }),
    { seed: 6 },
  );
});

test("among thousands with common words, the oldest is found by its rare one", async () => {
  const base = (await start({})).knowledge("kb");
  await base.addText(
    "orders",
    chapters(3000, (at) => (at === 0 ? "order shipped zebra" : "order shipped")),
  );
  expect((await base.search("order shipped zebra"))[0].text).toBe("order shipped zebra");
  expect(await base.search("order")).toHaveLength(6);
});

test("an embedder finds by meaning, and another's vectors are never compared with its own", async () => {
  const { runtime, base } = await filled({}, embedderOf("one"));
  const other = embedderOf("two", true);
  expect((await found(base, "money"))[0]).toBe("en");
  expect((await found(runtime.knowledge({ name: "kb", embedder: other }), "money"))[0]).toBe("en");
  expect((await found(base, "money"))[0]).toBe("en");

  other.embed.mockClear();
  await found(runtime.knowledge({ name: "kb", embedder: other }), "money");
  expect(other.embed).toHaveBeenCalledTimes(1);
});

test("a large base that gains an embedder warns and goes by words until it has caught up", async () => {
  const logger = recordingLogger();
  const runtime = await start({ logger });
  await runtime.knowledge("kb").addText(
    "book",
    chapters(300, (at) => (at === 299 ? "refund" : "other")),
  );
  const base = runtime.knowledge({ name: "kb", embedder: embedderOf("new") });
  expect(await base.search("money")).toEqual([]);
  expect(logger.lines).toContainEqual(expect.objectContaining({ level: "warn", embedder: "new", left: 44 }));
  expect((await base.search("money"))[0].text).toBe("refund");
});

test("a broken embedder stops an addition, but not a search", async () => {
  const logger = recordingLogger();
  const { runtime } = await filled({ logger });
  const base = runtime.knowledge({ name: "kb", embedder: { id: "broken", embed: async () => [[Number.NaN]] } });
  await expect(base.addText("new", "Text.")).rejects.toMatchObject({ code: "EMBEDDER_FAILED" });
  expect(await found(base, "refund")).toEqual(["en"]);
  expect(logger.lines).toContainEqual(expect.objectContaining({ level: "warn", code: "EMBEDDER_FAILED" }));
});

test("a base that made way for another, or was rewritten many times, is still right", async () => {
  const { runtime, base } = await filled({ maxCollections: 1 });
  for (let version = 0; version < 300; version++) await base.addText("news", `version${version}`);
  expect(await found(base, "version299")).toEqual(["news"]);
  expect(await found(runtime.knowledge("other"), "refund")).toEqual([]);
  expect(await found(base, "refund version298")).toEqual(["en"]);
});

test("openaiEmbedder sends batches, waits out a rate limit, and keeps the order", async () => {
  const vectors = ({ input }) => ({
    body: { data: input.map((text, index) => ({ index, embedding: [text.length] })).reverse() },
  });
  const mock = await mockOpenAI([{ status: 429, body: { error: { message: "Slow down." } } }, vectors]);
  const embedder = openaiEmbedder("small", { baseURL: mock.baseURL, batchSize: 2, retryDelayMs: 1 });
  expect(await embedder.embed(["a", "bb", "ccc"], new AbortController())).toEqual([[1], [2], [3]]);
  expect(mock.requests.map(({ url, body }) => `${url} ${body.input}`)).toEqual([
    "/v1/embeddings a,bb",
    "/v1/embeddings a,bb",
    "/v1/embeddings ccc",
  ]);
});

test("openaiEmbedder does not retry a refused key, or show it", async () => {
  const mock = await mockOpenAI({ status: 401, body: { error: { message: "Bad key sk-12345678." } } });
  const embedder = openaiEmbedder("small", { baseURL: mock.baseURL, apiKey: "sk-12345678" });
  await expect(embedder.embed(["a"], new AbortController())).rejects.toMatchObject({
    code: "MODEL_AUTH",
    message: expect.not.stringContaining("sk-12345678"),
  });
  expect(mock.requests).toHaveLength(1);
});
