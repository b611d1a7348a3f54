import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import fc from "fast-check";
import { agent, sqliteStore, tool } from "troupe";
import { natsStore } from "troupe/nats";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { logIdOf } from "../../actors/journal/shared-log.ts";
import { project } from "../support/cli.ts";
import { sharedNatsServer } from "../support/nats-server.ts";
import { pdfOf } from "../support/pdf.ts";
import { scratchFolder, scratchStorePath, start } from "../support/world.ts";

const namespace = sharedNatsServer();
const REFUNDS = "# Refunds\n\n## Timing\n\nA refund takes five days.\n\n## Fees\n\n```sh\n# no heading\n```\nNo fee.\n";

function folderOf(files) {
  const folder = scratchFolder();
  for (const [name, contents] of Object.entries(files)) writeFileSync(join(folder, name), contents);
  return folder;
}
const statuses = (reports) => Object.fromEntries(reports.map(({ document, status }) => [basename(document), status]));
const texts = (passages) => passages.map(({ text }) => text);

describe.each([
  ["SQLite", () => sqliteStore(scratchStorePath())],
  ["NATS", () => natsStore(namespace())],
])("on %s", (_, makeStore) => {
  test("a worker answers from a folder that another runtime added, and follows its changes", async () => {
    const store = makeStore();
    const model = scriptedModel(["Five days."]);
    const desk = agent({ name: "desk", model, knowledge: { name: "handbook", limit: 1 } });
    const base = (await start({ store })).knowledge("handbook");
    const worker = await start({ store, agents: [desk] });
    const folder = folderOf({
      "refunds.md": REFUNDS,
      "terms.PDF": pdfOf("Welcome.", "Warranty lasts two years."),
      "hours.txt": "Open at nine.",
      "logo.png": "x",
      ".hidden.md": "x",
    });

    const progress = [];
    const first = await base.add(folder, { onProgress: ({ done, total }) => progress.push(`${done}/${total}`) });
    expect(statuses(first)).toEqual({
      "refunds.md": "added",
      "terms.PDF": "added",
      "hours.txt": "added",
      "logo.png": "skipped",
    });
    expect(progress).toEqual(["1/4", "2/4", "3/4", "4/4"]);

    const run = await worker.run(desk, "How many days do refunds take?");
    expect(run.sources).toMatchObject([{ heading: "Refunds › Timing", text: "A refund takes five days." }]);
    expect(JSON.stringify(model.requests[0].messages)).toContain("refunds.md › Refunds › Timing");
    expect((await worker.run(desk, "warranty")).sources).toMatchObject([
      { page: 2, text: "Warranty lasts two years." },
    ]);

    writeFileSync(join(folder, "refunds.md"), "A refund takes one day.");
    rmSync(join(folder, "terms.PDF"));
    expect(statuses(await base.add(folder))).toMatchObject({
      "refunds.md": "updated",
      "terms.PDF": "removed",
      "hours.txt": "unchanged",
    });
    expect(texts(await worker.knowledge("handbook").search("refund fee warranty"))).toEqual([
      "A refund takes one day.",
    ]);
    expect((await worker.get(run.id)).sources).toEqual(run.sources);
  });

  test("racing versions of a document never mix, and a removed one is gone from the store", async () => {
    const store = makeStore();
    const [a, b] = [(await start({ store })).knowledge("kb"), (await start({ store })).knowledge("kb")];
    await Promise.all([a.addText("doc", "# A\nsecret\n# B\nsecret\n# C\nsecret"), b.addText("doc", "secret too")]);
    await b.addText("other", "Stays.");
    expect([["secret too"], ["secret", "secret", "secret"]]).toContainEqual(texts(await b.search("secret")));

    expect(await a.remove("doc")).toBe(true);
    expect(await b.search("secret")).toEqual([]);
    const connection = await store.open({ owner: "reader", leaseMs: 5000, log: console });
    const id = logIdOf({ kind: "knowledge", userId: undefined, key: ["kb"] });
    const stored = JSON.stringify(await connection.read(id, 0));
    await connection.close();
    expect(stored).toContain("Stays.");
    expect(stored).not.toContain("secret");
  });

  test("a book with vectors, far larger than one message, is stored whole", async () => {
    const store = makeStore();
    const embedder = { id: "wide", embed: async (all) => all.map(() => Array(1536).fill(1)) };
    const book = Array.from({ length: 1200 }, (_, at) => `# Chapter\nAbout item${at}.`).join("\n");
    await (await start({ store })).knowledge({ name: "kb", embedder }).addText("book", book);
    const base = (await start({ store })).knowledge("kb");
    expect(await base.documents()).toEqual([{ document: "book", passages: 1200 }]);
    expect(texts(await base.search("item1199"))).toEqual(["About item1199."]);
  });
});

test("files that cannot be read are named with their cause, and the rest are added", async () => {
  const base = (await start({ maxDocumentBytes: 4000, maxDocumentChars: 100 })).knowledge("kb");
  const folder = folderOf({
    "good.txt": "\ufeffCafé\r\nopen",
    "latin.txt": Buffer.from("Café", "latin1"),
    "wide.txt": Buffer.from("Cafe", "utf16le"),
    "broken.pdf": "hello",
    "scan.pdf": pdfOf(""),
    "huge.txt": "x".repeat(4001),
    "long.md": "x".repeat(101),
  });
  symlinkSync(folder, join(folder, "loop"));
  symlinkSync(join(folder, "nowhere"), join(folder, "link.md"));
  const said = (await base.add(folder)).map(({ document, status, error }) => [
    basename(document),
    error?.message ?? status,
  ]);
  expect(Object.fromEntries(said)).toEqual({
    "good.txt": "added",
    "latin.txt": expect.stringContaining("UTF-8"),
    "wide.txt": expect.stringContaining("UTF-8"),
    "broken.pdf": expect.stringContaining("as a PDF"),
    "scan.pdf": expect.stringContaining("OCR"),
    "huge.txt": expect.stringContaining("maxDocumentBytes"),
    "long.md": expect.stringContaining("maxDocumentChars"),
    "link.md": expect.stringContaining("cannot be opened"),
  });
  await expect(base.add(join(folder, "typo"))).rejects.toMatchObject({ code: "INVALID_OPTION" });
  expect(texts(await base.search("cafe"))).toEqual(["Café\nopen"]);
});

test("a PDF in a Chinese font that it does not embed is read", async () => {
  const base = (await start({})).knowledge("kb");
  await base.add(folderOf({ "terms.pdf": pdfOf("Cover", "退款需要五天") }));
  expect(await base.search("怎么退款")).toMatchObject([{ page: 2, text: "退款需要五天" }]);
});

test("adding one folder leaves another's files alone", async () => {
  const base = (await start({})).knowledge("kb");
  const [one, two] = [folderOf({ "a.txt": "One." }), folderOf({ "b.txt": "Two." })];
  await base.add([one, two]);
  rmSync(join(two, "b.txt"));
  expect(statuses(await base.add(one))).toEqual({ "a.txt": "unchanged" });
  expect(await base.documents()).toHaveLength(2);
});

test("any text is cut into short passages that lose nothing", async () => {
  // With an embedder, a search gives every passage.
  const embedder = { id: "flat", embed: async (all) => all.map(() => [1]) };
  const base = (await start({})).knowledge({ name: "kb", embedder, limit: 100 });
  const piece = fc.constantFrom("word ", "End. ", "\n\n", "\n", "退款。", "😀".repeat(400), "x".repeat(701));
  const characters = (text) => [...text.replace(/\s/g, "")].sort().join("");
  await fc.assert(
    fc.asyncProperty(fc.array(piece, { maxLength: 40, size: "max" }), async (pieces) => {
      await base.addText("doc", pieces.join(""), { format: "text" });
      const found = texts(await base.search("anything"));
      expect(found.filter((text) => text.length > 1500 || !text.isWellFormed())).toEqual([]);
      expect(characters(found.join(""))).toBe(characters(pieces.join("")));
    }),
    { seed: 6, numRuns: 40 },
  );
});

test("a run that resumes keeps the passages that its own retriever gave", async () => {
  const retriever = vi.fn((query, { userId }) => [{ source: `tickets of ${userId}`, text: `About ${query}` }]);
  const pay = tool({ name: "pay", inputSchema: z.object({}), needsApproval: true, execute: () => "paid" });
  const model = scriptedModel([{ toolCalls: [{ name: "pay" }] }, "Paid."]);
  const desk = agent({ name: "desk", model, tools: [pay], knowledge: ["empty", retriever] });
  const runtime = await start({ agents: [desk] });
  const { id, pending } = await runtime.run(desk, "order 7", { userId: "u1" });
  const run = await runtime.resume(id, { [pending[0].id]: { approve: true } });

  expect(run.sources).toEqual([{ source: "tickets of u1", text: "About order 7" }]);
  expect(JSON.stringify(model.requests[1].messages)).toContain("About order 7");
  expect(retriever).toHaveBeenCalledTimes(1);
});

test("a cached answer is not given once the knowledge behind it has changed", async () => {
  const model = scriptedModel(["Soon."]);
  const desk = agent({ name: "desk", model, knowledge: "kb", cache: true });
  const runtime = await start({ agents: [desk] });
  for (const days of [5, 5, 1]) {
    await runtime.knowledge("kb").addText("refunds", `Refunds take ${days} days.`);
    await runtime.run(desk, "Refunds?");
  }
  expect(model.requests.map(({ messages }) => /\d days/.exec(JSON.stringify(messages))[0])).toEqual([
    "5 days",
    "1 days",
  ]);
});

test("a retriever that gives something else fails the run, and says what is wanted", async () => {
  const desk = agent({ name: "desk", model: scriptedModel(["Hi."]), knowledge: () => ["text"] });
  const { error } = await (await start({ agents: [desk] })).run(desk, "Hello");
  expect(error).toMatchObject({ code: "STEP_FAILED", message: expect.stringContaining("{ source, text }") });
});

test("troupe ingest fills the base that troupe run reads", async () => {
  const desk = `import { agent } from "troupe"; import { scriptedModel } from "troupe/testing";
    export default agent({ name: "desk", model: scriptedModel(["Soon."]), knowledge: "handbook" });`;
  const { cwd, troupe } = project({ "desk.ts": desk });
  mkdirSync(join(cwd, "docs"));
  writeFileSync(join(cwd, "docs/refunds.md"), REFUNDS);
  writeFileSync(join(cwd, "docs/bad.pdf"), "no");

  const ingested = await troupe("ingest", "desk.ts", "docs");
  expect(ingested).toMatchObject({ code: 1, stdout: "handbook: 1 failed, 1 added.\n" });
  expect(ingested.stderr).toContain("[2/2] added docs/refunds.md");
  const { stdout } = await troupe("run", "desk.ts", "fees", "--json");
  expect(JSON.parse(stdout).sources).toMatchObject([{ source: "docs/refunds.md › Refunds › Fees" }]);
});
