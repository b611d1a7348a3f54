// Writes one document of each kind into a folder, for consumer/lazy.js to read.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { docxOf, paragraph, run } from "../test/support/docx.ts";
import { pdfOf } from "../test/support/pdf.ts";

const [folder = "."] = process.argv.slice(2);
const documents = {
  "a.pdf": pdfOf("退款需要五天"),
  "b.docx": docxOf(paragraph(run("A contract"))),
  "c.html": "<p>A webpage",
  "d.md": "Some *markdown*",
  "e.csv": "Kind,Rows\nspreadsheet,1",
};
mkdirSync(folder, { recursive: true });
for (const [name, contents] of Object.entries(documents)) writeFileSync(join(folder, name), contents);
