const CHINESE_FONT = `<< /Type /Font /Subtype /Type0 /BaseFont /STSong-Light /Encoding /UniGB-UCS2-H /DescendantFonts [
  << /Type /Font /Subtype /CIDFontType0 /BaseFont /STSong-Light
     /CIDSystemInfo << /Registry (Adobe) /Ordering (GB1) /Supplement 2 >>
     /FontDescriptor << /Type /FontDescriptor /FontName /STSong-Light /Flags 6 >> >>] >>`;
const PICTURE = "/Subtype /Image /Width 1 /Height 1 /ColorSpace /DeviceGray /BitsPerComponent 8";

/** Shapes from left to right, each half as wide as `size`. A list gives shapes that stand for several letters. */
interface Drawn {
  text: string | string[];
  x?: number;
  y?: number;
  size?: number;
  isTurned?: boolean;
}

interface Page {
  drawn?: Drawn[];
  /** The entries of each annotation's dictionary. */
  annotations?: string[];
  isScan?: boolean;
}

const hex = (text: string) => Buffer.from(text, "utf16le").swap16().toString("hex");
const stream = (data: string, entries = "") => `<< ${entries} /Length ${data.length} >>\nstream\n${data}\nendstream`;

/** A page that is a string has that one line, in a font that the file does not embed. */
export function pdfOf(...pages: (string | Page)[]) {
  const objects = ["<< /Type /Catalog /Pages 2 0 R >>", ""];
  const add = (object: string) => `${objects.push(object)} 0 R`;
  const kids = pages.map((page) => {
    const { drawn = [], annotations = [], isScan = false } = typeof page === "string" ? {} : page;
    const shapes = [...new Set(drawn.flatMap(({ text }) => [...text]))];
    const code = (shape: string) => (shape === " " ? 32 : 33 + shapes.indexOf(shape)).toString(16);
    const meanings = shapes.map((shape) => `<${code(shape)}> <${hex(shape)}>`).join("\n");
    const map = `1 begincodespacerange <00> <ff> endcodespacerange ${shapes.length} beginbfchar\n${meanings}\nendbfchar`;
    const font = `<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /FirstChar 32 /LastChar 255
      /Widths [${"500 ".repeat(224)}] /ToUnicode ${add(stream(map))} >>`;
    const shown = drawn.map(
      ({ text, x = 72, y = 720, size = 10, isTurned }) =>
        `BT /F3 ${size} Tf ${isTurned ? "0 1 -1 0" : "1 0 0 1"} ${x} ${y} Tm <${[...text].map(code).join("")}> Tj ET`,
    );
    if (typeof page === "string")
      shown.push(`BT 72 720 Td ${/\p{sc=Han}/u.test(page) ? `/F2 12 Tf <${hex(page)}>` : `/F1 12 Tf (${page})`} Tj ET`);
    if (isScan) shown.unshift("q 612 0 0 792 0 0 cm /Picture Do Q");
    return add(`<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents ${add(stream(shown.join("\n")))}
      /Annots [${annotations.map((entries) => add(`<< /Type /Annot ${entries} >>`)).join(" ")}]
      /Resources << /XObject << /Picture ${add(stream("x", PICTURE))} >> /Font <<
        /F1 << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> /F2 ${CHINESE_FONT} /F3 ${add(font)} >> >> >>`);
  });
  objects[1] = `<< /Type /Pages /Count ${pages.length} /Kids [${kids.join(" ")}] >>`;
  let body = "%PDF-1.4\n";
  let table = `xref\n0 ${objects.length + 1}\n0000000000 65535 f \n`;
  for (const [at, object] of objects.entries()) {
    table += `${String(body.length).padStart(10, "0")} 00000 n \n`;
    body += `${at + 1} 0 obj\n${object}\nendobj\n`;
  }
  return `${body}${table}trailer\n<< /Size ${objects.length + 1} /Root 1 0 R >>\nstartxref\n${body.length}\n%%EOF\n`;
}
