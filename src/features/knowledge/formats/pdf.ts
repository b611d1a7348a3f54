import { getDocument, OPS } from "unpdf/pdfjs";
import { type FormValue, layOut } from "./pdf-layout.ts";
import { ligatureRepairs, repairCharacters, unwrap } from "./pdf-text.ts";
import { checkLength, type DocumentLimits, type ParsedDocument, Unreadable } from "./section.ts";

type Pdf = Awaited<ReturnType<typeof getDocument>["promise"]>;
type PdfPage = Awaited<ReturnType<Pdf["getPage"]>>;

/** What PDF.js tells of a form's field, or of a note that is typed onto the page. */
interface Annotation {
  readonly subtype: string;
  readonly annotationFlags: number;
  readonly rect: [number, number, number, number];
  readonly contentsObj?: { readonly str: string };
  readonly fieldValue?: string | string[] | null;
  readonly alternativeText?: string;
  readonly options?: readonly { exportValue: string; displayValue: string }[];
  readonly checkBox?: boolean;
  readonly radioButton?: boolean;
  readonly pushButton?: boolean;
  readonly password?: boolean;
  readonly exportValue?: string;
  readonly buttonValue?: string;
}

/** An annotation's flags Hidden and NoView. */
const NOT_SHOWN = 0x02 | 0x20;
/** A scan often has a little real text stamped on it, such as its number. */
const MAX_STAMP_CHARS = 100;
/** What a font gives that does not say which characters its shapes are. */
const NO_CHARACTER = /(?!\s)[\p{Cc}\p{Co}\ufffd]/gu;
/** In square points. An image that covers less is a logo or a figure. */
const MIN_SCAN_AREA = 400 * 400;
/** A page without text that draws more than this may have its letters as outlines. */
const MAX_BLANK_OPS = 200;

// PDF.js needs this to list what a page draws, and Node has it only from version 21.
if (!("transferToFixedLength" in ArrayBuffer.prototype))
  Object.defineProperty(ArrayBuffer.prototype, "transferToFixedLength", {
    configurable: true,
    writable: true,
    value(this: ArrayBuffer, length = this.byteLength): ArrayBuffer {
      const moved = new Uint8Array(length);
      moved.set(new Uint8Array(structuredClone(this, { transfer: [this] })).subarray(0, length));
      return moved.buffer;
    },
  });

/** Without these maps, text in many Chinese, Japanese and Korean fonts is silently left out. */
class CharacterMaps {
  async fetch({ filename }: { filename: string }): Promise<Uint8Array> {
    const map = (await import("../../../base/vendor/character-maps.cts")).default[filename];
    if (!map) throw new Error(`There is no ${filename}`);
    return new Uint8Array(Buffer.from(map, "base64"));
  }
}

export async function readPdf(bytes: Uint8Array, limits: DocumentLimits): Promise<ParsedDocument> {
  // The library takes the bytes over, so it gets a copy.
  const loading = getDocument({
    data: new Uint8Array(bytes),
    BinaryDataFactory: CharacterMaps,
    // No image is decoded.
    maxImageSize: 0,
    isEvalSupported: false,
    verbosity: 0,
  });
  try {
    return await readPages(await loading.promise, limits);
  } catch (cause) {
    if ((cause as Error)?.name !== "PasswordException") throw cause;
    throw new Unreadable("is locked with a password. Save a copy without one.", { cause });
  } finally {
    await loading.destroy();
  }
}

async function readPages(pdf: Pdf, limits: DocumentLimits): Promise<ParsedDocument> {
  const info: { IsXFAPresent?: boolean; IsAcroFormPresent?: boolean } = (await pdf.getMetadata()).info;
  if (info.IsXFAPresent && !info.IsAcroFormPresent)
    throw new Unreadable("is an XFA form, whose pages hold only a notice. Print it to a new PDF.");
  const texts: string[] = [];
  const unread: number[] = [];
  let chars = 0;
  for (let number = 1; number <= pdf.numPages; number++) {
    const page = await pdf.getPage(number);
    const text = await pageText(page);
    chars += text?.length ?? 0;
    checkLength(chars, limits);
    texts.push(text ?? "");
    if (text === undefined || (await isPicture(page, text))) unread.push(number);
    page.cleanup();
  }
  if (chars === 0) throw new Unreadable("has no text that can be read. If it is a scan, run OCR on it first.");
  const where = `${unread.length === 1 ? "page" : "pages"} ${rangesOf(unread)}`;
  return {
    sections: unwrap(texts).map((text, at) => ({ blocks: [text], page: at + 1 })),
    warning:
      unread.length > 0 ? `has little or no readable text on ${where}. If that is a scan, run OCR on it.` : undefined,
  };
}

/** `undefined` if the page's fonts do not map their glyphs to characters. */
async function pageText(page: PdfPage): Promise<string | undefined> {
  const { items } = await page.getTextContent();
  const pieces = items.filter((item) => "str" in item);
  const annotations: Annotation[] = await page.getAnnotations();
  let text = layOut(pieces, annotations.flatMap(fieldOf));
  if ((text.match(NO_CHARACTER)?.length ?? 0) > text.replace(/\s/g, "").length / 3) return undefined;
  if (/\p{sc=Arabic}/u.test(text)) text = ligatureRepairs(await glyphsOf(page))(text);
  return repairCharacters(text).replace(NO_CHARACTER, "").trim();
}

function fieldOf(annotation: Annotation): FormValue[] {
  const text = annotation.annotationFlags & NOT_SHOWN ? "" : shownBy(annotation).replace(/\s+/g, " ").trim();
  return text ? [{ text, rect: annotation.rect, label: annotation.alternativeText }] : [];
}

function shownBy(annotation: Annotation): string {
  const { subtype, fieldValue, options, checkBox, radioButton, exportValue, buttonValue } = annotation;
  if (subtype === "FreeText") return annotation.contentsObj?.str ?? "";
  if (subtype !== "Widget" || annotation.password || annotation.pushButton) return "";
  if (checkBox || radioButton) {
    const isOn = fieldValue && fieldValue !== "Off" && fieldValue === (checkBox ? exportValue : buttonValue);
    return isOn ? "[x]" : "[ ]";
  }
  const display = (value: string): string => options?.find((each) => each.exportValue === value)?.displayValue ?? value;
  return [fieldValue ?? []].flat().map(display).join(", ");
}

/** An image is one unit wide and high, so the scale that is set for it gives its size. */
async function isPicture(page: PdfPage, text: string): Promise<boolean> {
  if (text.length > MAX_STAMP_CHARS) return false;
  const { fnArray, argsArray } = await page.getOperatorList();
  const areaOf = ([a, b, c, d]: [number, number, number, number]): number => Math.abs(a * d - b * c);
  const isScan = fnArray.some((op, at) => op === OPS.transform && areaOf(argsArray[at]) >= MIN_SCAN_AREA);
  return isScan || (text === "" && fnArray.length > MAX_BLANK_OPS);
}

/** The characters of each shape, in the order in which they are drawn. */
async function glyphsOf(page: PdfPage): Promise<string[]> {
  const { fnArray, argsArray } = await page.getOperatorList();
  const glyphs: { unicode?: string }[] = fnArray.flatMap((op, at) => (op === OPS.showText ? argsArray[at][0] : []));
  return glyphs.flatMap((glyph) => glyph?.unicode ?? []);
}

/** As in "2-5, 9". */
function rangesOf(numbers: readonly number[]): string {
  const marked = numbers.map((number, at) => (numbers[at - 1] === number - 1 ? `-${number}` : `, ${number}`));
  return marked
    .join("")
    .slice(2)
    .replace(/(?:-\d+)+(-\d+)/g, "$1");
}
