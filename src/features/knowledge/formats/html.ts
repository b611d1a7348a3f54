import { type ChildNode, DomHandler, type Element, isTag, isText } from "domhandler";
import sniffEncoding from "html-encoding-sniffer";
import { DomUtils, Parser } from "htmlparser2";
import { isDataTable, tableOf } from "./html-table.ts";
import { isShown } from "./html-visibility.ts";
import { checkLength, type DocumentLimits, type ParsedDocument, type Section, type SectionBlock } from "./section.ts";
import { listNumber, markShifted } from "./typography.ts";

/** Headings are stored with each of their passages, so a longer one is cut. */
const MAX_HEADING_CHARS = 150;
/** As in browsers, elements nest no deeper. Tags that are never closed would otherwise overflow the stack. */
const MAX_DEPTH = 512;

const PARAGRAPH =
  /^(?:p|h[1-6]|blockquote|table|dl|figure|hr|section|article|aside|header|footer|main|nav|details|form)$/;
const LINE = /^(?:div|tr|td|th|caption|dt|dd|summary|figcaption|address|center|fieldset|legend|option|button|text)$/;
const PERMALINK = / ?¶$| #$/;
const MARKS = new Map(Object.entries({ s: "~~", del: "~~", strike: "~~", code: "`" }));
const LIST_TYPES = new Map<string | undefined, string>(
  Object.entries({ a: "lowerLetter", A: "upperLetter", i: "lowerRoman", I: "upperRoman" }),
);

/** By the byte-order mark, or the page's own declaration. */
export function encodingOf(bytes: Uint8Array): string {
  return sniffEncoding(bytes, { defaultEncoding: "UTF-8" });
}

/** The text that a browser shows, in sections under its headings. Markdown and DOCX are read through this too. */
export function readHtml(html: string, limits: DocumentLimits): ParsedDocument {
  const handler = new ShallowHandler();
  new Parser(handler).end(html);
  const { children } = handler.root;
  const page = new SectionBuilder(limits);
  const [title] = DomUtils.getElementsByTagName("title", children, true, 1);
  const hasHeading = DomUtils.existsOne(({ name }) => name === "h1", children);
  if (title && !hasHeading) page.beginSection(1, oneLine(DomUtils.textContent(title)));
  page.read(children);
  return { sections: page.finish() };
}

/** At the greatest depth, an element follows the one that it would be in. */
class ShallowHandler extends DomHandler {
  #closedEarly = 0;

  override onopentag(name: string, attribs: Element["attribs"]): void {
    if (this.tagStack.length > MAX_DEPTH) {
      super.onclosetag();
      this.#closedEarly++;
    }
    super.onopentag(name, attribs);
  }

  override onclosetag(): void {
    if (this.tagStack.length > MAX_DEPTH || this.#closedEarly === 0) super.onclosetag();
    else this.#closedEarly--;
  }
}

function oneLine(text: string): string {
  return text.replace(/\s+/g, " ").trim();
}

/** Within a heading, or a phrase such as a table's cell, headings and tables are only text. */
type Container = "page" | "heading" | "phrase";

class SectionBuilder {
  readonly #limits: DocumentLimits;
  readonly #container: Container;
  readonly #sections: Section[] = [];
  #titles: string[] = [];
  #blocks: SectionBlock[] = [];
  #lines: string[] = [];
  /** In pieces, because looking at the end of one long string would copy it each time. */
  #line: string[] = [];
  /** What the next line with text begins with: a list item's indentation and number. */
  #marker = "";
  /** The next number in each open list, or nothing in one of bullets. */
  readonly #lists: (number | undefined)[] = [];
  #chars = 0;

  constructor(limits: DocumentLimits, container: Container = "page") {
    this.#limits = limits;
    this.#container = container;
  }

  read(nodes: readonly ChildNode[]): void {
    for (const node of nodes) {
      if (isText(node)) this.#write(node.data.replace(/[\u00ad\u200b]/g, "").replace(/[ \t\n\f\u00a0]+/g, " "));
      else if (isTag(node) && isShown(node)) this.#readElement(node);
    }
  }

  beginSection(depth: number, title: string): void {
    if (!title) return;
    this.#endSection(depth > this.#titles.length);
    this.#titles = this.#titles.slice(0, depth - 1);
    this.#titles[depth - 1] = title.slice(0, MAX_HEADING_CHARS).toWellFormed();
    if (title.length > MAX_HEADING_CHARS) this.#write(title);
  }

  finish(): Section[] {
    this.#endSection(false);
    return this.#sections;
  }

  #readElement(element: Element): void {
    const { name, attribs, children } = element;
    if (/^h[1-6]$/.test(name) && this.#container === "page")
      return this.beginSection(Number(name[1]), this.#textOf(children, "heading").replace(PERMALINK, ""));
    if (name === "table" && this.#container === "page" && isDataTable(element)) return this.#readTable(element);
    if (name === "ul" || name === "ol") return this.#readList(element);
    if (name === "li") return this.#readItem(element);
    if (name === "pre") return this.#readCode(element);
    if (name === "a") return this.#readLink(element);
    if (name === "br") return this.#endLine();
    if (name === "img") return this.#write(attribs.alt ? `[${oneLine(attribs.alt)}]` : "");
    if (name === "input") return this.#write(valueOfInput(attribs));
    if (name === "sup" || name === "sub")
      return this.#write(
        markShifted(this.#last().slice(-1), this.#textOf(children), name === "sup" ? "raised" : "lowered"),
      );
    const mark = MARKS.get(name) ?? "";
    this.#breakAt(name);
    this.#write(mark);
    this.read(children);
    this.#write(mark);
    this.#breakAt(name);
  }

  #readTable(table: Element): void {
    this.read(table.children.filter((child) => isTag(child) && child.name === "caption"));
    this.#endText();
    this.#blocks.push(
      tableOf(table, (cell, copies) => {
        const text = this.#textOf(cell.children);
        this.#count((text.length + 1) * copies);
        return text;
      }),
    );
  }

  #readList({ name, attribs, children }: Element): void {
    this.#breakAt("p");
    this.#lists.push(name === "ol" ? Number.parseInt(attribs.start ?? "1", 10) : undefined);
    this.read(children);
    this.#lists.pop();
    this.#breakAt("p");
  }

  #readItem({ attribs, children, parent }: Element): void {
    this.#endLine();
    const depth = Math.max(this.#lists.length - 1, 0);
    const number = Number(attribs.value ?? this.#lists[depth]);
    if (!Number.isNaN(number)) this.#lists[depth] = number + 1;
    const format = LIST_TYPES.get((parent as Element).attribs?.type);
    this.#marker = `${"  ".repeat(depth)}${Number.isNaN(number) ? "-" : `${listNumber(number, format)}.`} `;
    this.read(children);
    this.#endLine();
    this.#marker = "";
  }

  #readCode(pre: Element): void {
    const language = /\blanguage-(\S+)/.exec(pre.children.find(isTag)?.attribs.class ?? "")?.[1] ?? "";
    this.#breakAt("p");
    this.#write(`\`\`\`${language}\n${DomUtils.textContent(pre).replace(/^\n/, "").trimEnd()}\n\`\`\``);
    this.#breakAt("p");
  }

  /** An address on the web or for mail is kept, since an answer may need to give it. */
  #readLink({ attribs: { href = "" }, children }: Element): void {
    this.read(children);
    const address = /^(?:mailto:|tel:|(?=https?:))(.+)/i.exec(href)?.[1];
    if (address && this.#last() && this.#container !== "heading" && !this.#last().endsWith(address))
      this.#write(` (${address})`);
  }

  #textOf(nodes: readonly ChildNode[], container: Container = "phrase"): string {
    const fragment = new SectionBuilder(this.#limits, container);
    fragment.read(nodes);
    return oneLine(fragment.finish()[0]?.blocks.join(" ") ?? "");
  }

  #write(text: string): void {
    const rest = this.#line.length === 0 || this.#last().endsWith(" ") ? text.replace(/^ /, "") : text;
    if (rest === "") return;
    this.#count(rest.length);
    this.#line.push(this.#marker + rest);
    this.#marker = "";
  }

  #last(): string {
    return this.#line.at(-1) ?? "";
  }

  #count(chars: number): void {
    this.#chars += chars;
    checkLength(this.#chars, this.#limits);
  }

  #breakAt(name: string): void {
    const isParagraph = PARAGRAPH.test(name);
    if (isParagraph || LINE.test(name)) this.#endLine();
    if (isParagraph && this.#lists.length === 0 && this.#lines.at(-1)) this.#lines.push("");
  }

  #endLine(): void {
    if (this.#line.length > 0) this.#lines.push(this.#line.join("").trimEnd());
    this.#line = [];
  }

  #endText(): void {
    this.#endLine();
    if (this.#lines.length > 0) this.#blocks.push(this.#lines.join("\n"));
    this.#lines = [];
  }

  #endSection(hasSubsections: boolean): void {
    this.#endText();
    const titles = this.#titles.filter(Boolean);
    // A heading with nothing under it may be all that there is to say, and must still be found.
    const blocks = this.#blocks.length > 0 || hasSubsections ? this.#blocks : titles.slice(-1);
    this.#sections.push({ heading: titles.join(" › ") || undefined, blocks });
    this.#blocks = [];
  }
}

function valueOfInput({ type = "text", value = "", checked }: Element["attribs"]): string {
  if (/^(?:checkbox|radio)$/i.test(type)) return checked === undefined ? "[ ] " : "[x] ";
  return /^(?:hidden|password)$/i.test(type) ? "" : ` ${value} `;
}
