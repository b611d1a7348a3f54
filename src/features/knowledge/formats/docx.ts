import { type Document, Element, isTag, Text } from "domhandler";
import { DomUtils, parseDocument } from "htmlparser2";
import docx from "../../../base/vendor/docx.cts";
import { readHtml } from "./html.ts";
import { type DocumentLimits, type ParsedDocument, Unreadable } from "./section.ts";
import { listNumber } from "./typography.ts";

const { mammoth, fflate } = docx;

const BODY = /^word\/(?:document\d*|footnotes|endnotes)\.xml$/;
const MARGIN = /^word\/(?:header|footer)\d*\.xml$/;
const NUMBERING = "word/numbering.xml";

/** How Office's older format begins, which also holds a document that has a password. */
const COMPOUND_FILE = "d0cf11e0";

/** The link from a note back to its mark, which mammoth adds. */
const BACK_LINK = /<a href="#(?:foot|end)note-ref-[^"]*">↑<\/a>/g;

/** mammoth makes HTML of it, once the XML has been changed to say what Word shows and mammoth would miss. */
export async function readDocx(bytes: Uint8Array, limits: DocumentLimits): Promise<ParsedDocument> {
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
function unzip(bytes: Uint8Array, { maxDocumentBytes }: DocumentLimits): Record<string, Uint8Array> {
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

/** Styles are based on one another, in a damaged file in a circle. */
const MAX_STYLE_DEPTH = 10;

function all(name: string, parent: Document | Element | undefined): Element[] {
  return DomUtils.getElementsByTagName(name, parent?.children ?? []);
}

function child(parent: Element | undefined, name: string): Element | undefined {
  return parent?.children.filter(isTag).find((each) => each.name === name);
}

function settingOf(parent: Element | undefined, name: string): string | undefined {
  return child(parent, name)?.attribs["w:val"];
}

function byId(name: string, id: string, parent: Document | Element | undefined): Map<string | undefined, Element> {
  return new Map(all(name, parent).map((element) => [element.attribs[id], element]));
}

/** Word stores no "4.2" or "(b)" with a paragraph: it counts them as it shows the document. So does this. */
class Numbering {
  readonly #lists: Map<string | undefined, Element>;
  readonly #definitions: Map<string | undefined, Element>;
  readonly #styles: Map<string | undefined, Element>;
  /** The latest number at each level. Lists with one definition go on from each other, unless told to restart. */
  readonly #counts = new Map<Element, number[]>();
  readonly #restarted = new Set<Element>();

  constructor(numbering: Document, styles: Document) {
    this.#lists = byId("w:num", "w:numId", numbering);
    this.#definitions = byId("w:abstractNum", "w:abstractNumId", numbering);
    this.#styles = byId("w:style", "w:styleId", styles);
  }

  /** The label of the next paragraph, which has these properties. */
  next(properties: Element | undefined): string | undefined {
    if (child(child(properties, "w:rPr"), "w:del")) return undefined;
    const list = this.#lists.get(this.#inherited(properties, "w:numId") ?? "");
    const definition = this.#definitionOf(list);
    if (!definition) return undefined;
    const depth = Number(this.#inherited(properties, "w:ilvl") ?? 0);
    const overrides = byId("w:lvlOverride", "w:ilvl", list);
    const levels = byId("w:lvl", "w:ilvl", definition);
    const levelAt = (at: number): Element | undefined => child(overrides.get(`${at}`), "w:lvl") ?? levels.get(`${at}`);
    const startAt = (at: number): number => Number(settingOf(levelAt(at), "w:start") ?? 1);
    const level = levelAt(depth);
    if (!level) return undefined;

    const counts = this.#counts.get(definition)?.slice(0, depth + 1) ?? [];
    const override = overrides.get(`${depth}`);
    const restart = override && !this.#restarted.has(override) ? settingOf(override, "w:startOverride") : undefined;
    if (override) this.#restarted.add(override);
    counts[depth] = restart ? Number(restart) : (counts[depth] ?? startAt(depth) - 1) + 1;
    for (let at = 0; at < depth; at++) counts[at] ??= startAt(at);
    this.#counts.set(definition, counts);

    if (settingOf(level, "w:numFmt") === "bullet") return "-";
    return settingOf(level, "w:lvlText")?.replace(/%(\d)/g, (_, place) =>
      listNumber(
        counts[place - 1] ?? 0,
        child(level, "w:isLgl") ? "decimal" : settingOf(levelAt(place - 1), "w:numFmt"),
      ),
    );
  }

  /** One that is a list style points, through that style, to another. */
  #definitionOf(list: Element | undefined): Element | undefined {
    const of = (each: Element | undefined) => this.#definitions.get(settingOf(each, "w:abstractNumId") ?? "");
    const style = this.#styles.get(settingOf(of(list), "w:numStyleLink") ?? "");
    return of(style ? this.#lists.get(this.#inherited(child(style, "w:pPr"), "w:numId")) : list);
  }

  #inherited(properties: Element | undefined, name: string): string | undefined {
    let value = settingOf(child(properties, "w:numPr"), name);
    let style = this.#styles.get(settingOf(properties, "w:pStyle") ?? "");
    for (let depth = 0; value === undefined && style && depth < MAX_STYLE_DEPTH; depth++) {
      value = settingOf(child(child(style, "w:pPr"), "w:numPr"), name);
      style = this.#styles.get(settingOf(style, "w:basedOn") ?? "");
    }
    return value;
  }
}
