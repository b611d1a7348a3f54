import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { docxOf, paragraph, run } from "../support/docx.ts";
import { pdfOf } from "../support/pdf.ts";
import { scratchFolder, start } from "../support/world.ts";

/** With an embedder, a search gives every passage. */
const embedder = { id: "flat", embed: async (all) => all.map(() => [1]) };

async function add(name, contents, settings = {}) {
  const base = (await start(settings)).knowledge({ name: "kb", embedder, limit: 1000 });
  const file = join(scratchFolder(), name);
  writeFileSync(file, contents);
  const [report] = await base.add(file);
  const passages = await base.search("zzz");
  const cited = passages.map(({ heading, text }) => (heading ? `${heading}: ${text}` : text)).sort();
  return { base, file, report, passages, cited };
}
const read = async (name, contents) => (await add(name, contents)).cited;

describe("PDF", () => {
  const lines = (texts, x = 72) => texts.map((text, at) => ({ text, x, y: 720 - 12 * at }));
  const backwards = (text) => [...text].reverse().join("");

  test.for([
    [
      "a footnote's mark",
      [{ text: "EUR 450" }, { text: "2", x: 107, y: 724, size: 6 }, { text: " a seat", x: 110 }],
      "EUR 450^2 a seat",
    ],
    ["an ordinal", [{ text: "the 1" }, { text: "st", x: 97, y: 724, size: 6 }], "the 1st"],
    ["a subscript", [{ text: "CO" }, { text: "2", x: 82, y: 718, size: 6 }], "CO2"],
    ["bold type that is drawn twice", [{ text: "Total 90" }, { text: "Total 90", x: 72.3 }], "Total 90"],
    [
      "ligatures and separate accents",
      [{ text: "ﬁrst caf´e in Z¨urich, it´s open" }],
      "first café in Zürich, it´s open",
    ],
    ["a title that is set wide", [{ text: "T E R M S" }], "TERMS"],
    [
      "hyphens at the ends of lines",
      lines(["We reim-", "burse self-", "employed staff for 5-", "10 days of sign-", "off. No sign-off."]),
      "We reimburse self-employed staff for 5-10 days of sign-off. No sign-off.",
    ],
    [
      "two columns",
      [
        ...lines(["The left side begins here", "and ends just here."]),
        ...lines(["Then the right side goes", "on."], 300),
      ],
      "The left side begins here\nand ends just here.\nThen the right side goes\non.",
    ],
    ["values drawn after their labels", [...lines(["Net", "Tax"]), ...lines(["100", "20"], 300)], "Net\t100\nTax\t20"],
    [
      "a form that was flattened",
      [{ text: "Town" }, { text: "Thank you", y: 600 }, { text: "Bergen", x: 120 }],
      "Town\tBergen\n\nThank you",
    ],
    ["a footer that is drawn first", [{ text: "Page 1", y: 40 }, { text: "Terms" }], "Terms\n\nPage 1"],
    [
      "a page on its side",
      [
        { text: "First line", x: 100, y: 100, isTurned: true },
        { text: "Second line", x: 112, y: 100, isTurned: true },
      ],
      "First line\nSecond line",
    ],
    [
      "Hebrew with numbers, brackets and English",
      [
        { text: `.${backwards("ימים")} 14 (${backwards("כולל מס")})` },
        { text: "Acme Desk", x: 172, size: 11 },
        { text: backwards("החזר של"), x: 226 },
      ],
      "החזר של Acme Desk (כולל מס) 14 ימים.",
    ],
    ["Arabic's ligatures", [{ text: [..."نكمي ", "لا"] }], "لا يمكن"],
    ["Arabic's joined shapes", [{ text: "ﻦﻜﻤﻳ ﻻ" }], "لا يمكن"],
  ] as const)("%s", async ([, drawn, text]) => {
    expect(await read("a.pdf", pdfOf({ drawn }))).toEqual([text]);
  });

  test("a form's values stand by their labels, and hidden ones are left out", async () => {
    const field = (line, entries) =>
      `/Subtype /Widget /T (f${line}) /Rect [200 ${718 - 12 * line} 300 ${729 - 12 * line}] ${entries}`;
    const annotations = [
      field(0, "/FT /Tx /V (Bergen)"),
      field(1, "/FT /Ch /Ff 131072 /Opt [[(no) (Norway)]] /V (no)"),
      field(2, "/FT /Btn /V /Yes /AS /Yes /AP << /N << /Yes null >> >>"),
      field(3, "/FT /Btn /V /Off"),
      field(4, "/FT /Tx /F 2 /V (internal)"),
      field(5, "/FT /Tx /Ff 8192 /V (password)"),
      "/Subtype /FreeText /Rect [72 600 300 612] /Contents (Typed in a viewer)",
    ];
    expect(await read("a.pdf", pdfOf({ drawn: lines(["Town:", "Country:", "Express", "Gift"]), annotations }))).toEqual(
      ["Town:\tBergen\nCountry:\tNorway\nExpress\t[x]\nGift\t[ ]\n\nTyped in a viewer"],
    );
  });

  test("scanned and garbled pages are reported each time, and blank ones are not", async () => {
    const [scan, stamped] = [{ isScan: true }, { isScan: true, drawn: [{ text: "No. 17" }] }];
    const garbled = { drawn: [{ text: "\ue001\ue002\ue003" }] };
    const { base, file, report } = await add("a.pdf", pdfOf("Lease", scan, scan, stamped, {}, garbled));
    expect(report).toMatchObject({ status: "added", warning: expect.stringContaining("on pages 2-4, 6.") });
    expect(await base.add(file)).toEqual([{ ...report, status: "unchanged" }]);
  });
});

describe("Markdown", () => {
  test.for([
    ["# **Fees** and [terms](https://a.test) {#fees}\nR&amp;D, snake\\_case", "Fees and terms: R&D, snake_case"],
    ["Now <!-- was 99 -->5.\n\n<!--\n# Draft\n-->", "Now 5."],
    ["![Chart](data:image/png;base64,AAAA) [Form][f]\n\n[f]: https://a.test", "[Chart] Form (https://a.test)"],
    ["~~$10~~ $12 or 450<sup>2</sup>", "~~$10~~ $12 or 450^2"],
    ["5*3*2, __init__, <name>, List<String>, a <script> or <table>.", undefined],
    ["Yes.[^1]\n\n[^1]: Ibid.", undefined],
    ["3. One\n   - Inner\n4. Two\n\n```sh\n# a\n  <b>\n```", "3. One\n  - Inner\n4. Two\n\n```sh\n# a\n  <b>\n```"],
    ['<h1 align="center">Shop</h1>\n\nOpen.', "Shop: Open."],
    ['+++\ntitle = "Shop"\n+++', 'title = "Shop"'],
  ])("%j", async ([source, text = source]) => {
    expect(await read("a.md", source)).toEqual([text]);
  });

  test("MDX's code is left out", async () => {
    expect(await read("a.mdx", 'import Tabs from "./tabs";\n\n{/* Draft */}\n\nOpen.')).toEqual(["Open."]);
  });
});

describe("HTML", () => {
  test("only what a browser shows is read", async () => {
    const page = `<title>Shop</title><style>p {}</style><script>draft()</script><p hidden>Old</p>
      <table><tr><td><h2>Hours<a href="#h">¶</a></h2><div>Open   at<b> nine</b></div><div style="display: none">Ten</div>daily`;
    expect(await read("a.html", page)).toEqual(["Shop › Hours: Open at nine\ndaily"]);
  });

  test("a list keeps its own numbers", async () => {
    expect(await read("a.html", "<ol type=a start=2><li>One<li>Two</ol>")).toEqual(["b. One\nc. Two"]);
  });

  test("merged cells are repeated, so that each row is whole", async () => {
    const table = `<table><tr><th rowspan=2>Zone<th colspan=2>Price<tr><th>Day<th>Night
      <tr><td rowspan=2>North<td>1<td>2<tr><td colspan=2>3</table>`;
    expect(await read("a.htm", table)).toEqual([
      "| Zone | Price Day | Price Night |\n|---|---|---|\n| North | 1 | 2 |\n| North | 3 | 3 |",
    ]);
  });

  test("a page is read in the encoding that it declares", async () => {
    expect(await read("a.html", Buffer.from("<meta charset=windows-1252>Caf\xe9 \x805", "latin1"))).toEqual([
      "Café €5",
    ]);
  });
});

describe("DOCX", () => {
  const level = (at, format, text) =>
    `<w:lvl w:ilvl="${at}"><w:start w:val="1"/><w:numFmt w:val="${format}"/><w:lvlText w:val="${text}"/></w:lvl>`;
  const numbered = (at) => `<w:numPr><w:ilvl w:val="${at}"/><w:numId w:val="1"/></w:numPr>`;

  test("a contract is read as Word shows it", async () => {
    const heading = (text) => paragraph(run(text), '<w:pStyle w:val="Heading1"/>');
    const body = [
      heading("Parties"),
      paragraph(run("Smith &amp; Søn")),
      heading("Fees"),
      paragraph(run("EUR 450") + run("2", '<w:vertAlign w:val="superscript"/>') + run("x", "<w:vanish/>"), numbered(1)),
      paragraph(`${run("Due in ")}<w:del>${run("60")}</w:del><w:ins>${run("30")}</w:ins>`),
      paragraph(run("Late fees"), numbered(1)),
      paragraph(run("Interest"), numbered(2)),
    ];
    const file = docxOf(body.join(""), {
      numbering: `<w:abstractNum w:abstractNumId="0">${level(0, "decimal", "%1.")}${level(1, "decimal", "%1.%2")}
        ${level(2, "lowerRoman", "(%3)")}</w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>`,
      styles: `<w:style w:type="paragraph" w:styleId="Heading1"><w:name w:val="heading 1"/><w:pPr>${numbered(0)}</w:pPr></w:style>`,
      footer: paragraph(run("Acme, Bergen")),
    });
    expect(await read("a.docx", file)).toEqual([
      "1. Parties: Smith & Søn",
      "2. Fees: 2.1 EUR 450^2\n\nDue in 30\n\n2.2 Late fees\n\n(i) Interest",
      "Acme, Bergen",
    ]);
  });

  test.for([
    ["as a DOCX", "hello"],
    ["password", Buffer.from("d0cf11e0a1b11ae1", "hex")],
    ["when unpacked", docxOf(paragraph(run("x".repeat(9000))))],
  ] as const)("a refusal says %j", async ([cause, contents]) => {
    expect((await add("a.docx", contents, { maxDocumentBytes: 5000 })).report.error.message).toContain(cause);
  });
});

describe("tables", () => {
  test.for([
    ['Item,Price\r\nPot,"1,50"\r\n', ""],
    ["Item;Price;\nPot;1,50;\n;;\n", ""],
    ["sep=|\nItem|Price\nPot|1,50", ""],
    ["Prices, 2027\n\nItem\tPrice\nPot\t1,50", "Prices, 2027\n\n"],
  ])("the CSV %j is read", async ([source, title]) => {
    expect(await read("a.csv", source)).toEqual([`${title}| Item | Price |\n|---|---|\n| Pot | 1,50 |`]);
  });

  test("a row of groups or of units is part of the header", async () => {
    expect((await read("a.csv", "Item,Price\n,EUR\nPot,5"))[0]).toMatch(/^\| Item \| Price EUR \|/);
    expect((await read("a.csv", "Old,,New,\nNet,Tax,Net,Tax\n1,2,3,4"))[0]).toMatch(/Old Tax \| New Net \| New Tax/);
  });

  test("a quotation mark that would swallow the rest of a CSV is refused", async () => {
    expect((await add("a.csv", 'Item,Note\nPot,"big\nPan,small')).report.error.message).toContain("row 2");
  });

  test("each passage of any table has the header and whole rows", async () => {
    const cell = fc.stringMatching(/^[a-z]{1,30}\. [A-Z][a-z]{0,90}$/);
    await fc.assert(
      fc.asyncProperty(fc.array(fc.tuple(cell, cell), { minLength: 1, maxLength: 150, size: "max" }), async (cells) => {
        const rows = cells.map((row, at) => `| ${at} | ${row.join(" | ")} |`);
        const top = "| No | Retail | Note |\n|---|---|---|\n";
        const texts = await read("a.md", top + rows.join("\n"));
        expect(texts.filter((text) => !text.startsWith(top) || text.length > 1500)).toEqual([]);
        expect(texts.flatMap((text) => text.slice(top.length).split("\n")).sort()).toEqual(rows.sort());
      }),
      { seed: 16, numRuns: 10 },
    );
  });

  test("each passage of a row that needs several names the row", async () => {
    const texts = await read("a.csv", `Item,Story\nPot,${"It boils. ".repeat(300)}`);
    expect(texts.map((text) => text.slice(0, 10))).toEqual(Array(3).fill("Item: Pot\n"));
  });
});

test.for(["txt", "md", "csv", "html"])("a .%s file in UTF-16 is read by its byte-order mark", async (extension) => {
  const bytes = () => Buffer.from("\ufeffCafé 退款\r\n", "utf16le");
  for (const contents of [bytes(), bytes().swap16()])
    expect(await read(`a.${extension}`, contents)).toEqual([expect.stringContaining("Café 退款")]);
});

test.for(["<div>", "<font size=2>", "<ul><li>", "<table><tr><td>"])(
  "a page that never closes %s is read",
  async (tag) => {
    const text = (await read("old.html", `First ${tag.repeat(10_000)}<script>hidden</script><p>Last`)).join();
    expect(text.match(/First|hidden|Last/g).sort()).toEqual(["First", "Last"]);
  },
);
