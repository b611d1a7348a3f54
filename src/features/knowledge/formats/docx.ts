import { type Document, Element, Text } from "domhandler";
import { DomUtils, parseDocument } from "htmlparser2";
import docx from "../../../base/vendor/docx.cts";
import { all, child, Numbering, settingOf } from "./docx-numbering.ts";
import { readHtml } from "./html.ts";
import { type Limits, type ParsedDocument, Unreadable } from "./section.ts";

const { mammoth, fflate } = docx;

const BODY = /^word\/(?:document\d*|footnotes|endnotes)\.xml$/;
const MARGIN = /^word\/(?:header|footer)\d*\.xml$/;
const NUMBERING = "word/numbering.xml";

/** How Office's older format begins, which also holds a document that has a password. */
const COMPOUND_FILE = "d0cf11e0";

/** The link from a note back to its mark, which mammoth adds. */
const BACK_LINK = /<a href="#(?:foot|end)note-ref-[^"]*">↑<\/a>/g;

/** mammoth makes HTML of it, once the XML has been changed to say what Word shows and mammoth would miss. */
export async function readDocx(bytes: Uint8Array, limits: Limits): Promise<ParsedDocument> {
  const { [NUMBERING]: lists, ...parts } = unzip(bytes, limits);
  const numbering = new Numbering(parse(lists), parse(parts["word/styles.xml"]));
  const margins = new Set<string>();
  for (const [name, part] of Object.entries(parts)) {
    if (MARGIN.test(name)) for (const paragraph of all("w:p", parse(part))) margins.add(plainText(paragraph));
    if (BODY.test(name)) parts[name] = Buffer.from(asShown(parse(part), numbering));
  }
  const { value } = await mammoth.convertToHtml(
    { buffer: Buffer.from(fflate.zipSync(parts, { level: 0 })) },
    {
      styleMap: ["p[style-name='Title'] => h1:fresh"],
      convertImage: mammoth.images.imgElement(async () => ({ src: "" })),
    },
  );
  const { sections } = readHtml(value.replace(BACK_LINK, ""), limits);
  const hasText = sections.some(({ blocks }) => blocks.length > 0);
  if (!hasText && value.includes("<img"))
    throw new Unreadable("has only pictures. If they are scans, run OCR on them first.");
  // A header or footer with no more than a page's number says nothing.
  const marginText = [...margins].filter((text) => /\p{L}/u.test(text)).join("\n");
  return { sections: [...sections, { blocks: [marginText] }] };
}

/** Without its pictures. */
function unzip(bytes: Uint8Array, { maxDocumentBytes }: Limits): Record<string, Uint8Array> {
  if (Buffer.from(bytes.subarray(0, 4)).toString("hex") === COMPOUND_FILE)
    throw new Unreadable("has a password, or is in Word's old format. Save a copy as .docx, without a password.");
  let total = 0;
  return fflate.unzipSync(bytes, {
    filter({ name, originalSize }) {
      if (!/\.(?:xml|rels)$/.test(name)) return false;
      total += originalSize;
      if (total <= maxDocumentBytes) return true;
      throw new Unreadable(`has over ${maxDocumentBytes} bytes when unpacked. Split it, or raise maxDocumentBytes.`);
    },
  });
}

function parse(part: Uint8Array | undefined): Document {
  return parseDocument(new TextDecoder().decode(part), { xmlMode: true });
}

function plainText(paragraph: Element): string {
  const pieces = DomUtils.findAll(({ name }) => name === "w:t" || name === "w:tab", paragraph.children);
  return pieces
    .map((piece) => DomUtils.textContent(piece) || " ")
    .join("")
    .trim();
}

/** Drops hidden text, makes raised text superscript, and writes out each paragraph's number or bullet. */
function asShown(part: Document, numbering: Numbering): string {
  for (const run of all("w:r", part)) {
    const format = child(run, "w:rPr");
    if (!format) continue;
    if (child(format, "w:vanish") && !/^(?:0|false|off)$/.test(settingOf(format, "w:vanish") ?? "")) run.children = [];
    if (child(format, "w:sz") && Number(settingOf(format, "w:position")) > 0)
      DomUtils.appendChild(format, new Element("w:vertAlign", { "w:val": "superscript" }));
  }
  for (const paragraph of all("w:p", part)) {
    const label = numbering.next(child(paragraph, "w:pPr"));
    if (label && plainText(paragraph))
      DomUtils.prependChild(paragraph, new Element("w:r", {}, [new Element("w:t", {}, [new Text(`${label} `)])]));
  }
  return DomUtils.getOuterHTML(part, { xmlMode: true, encodeEntities: "utf8" });
}
