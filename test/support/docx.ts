import { zipSync } from "fflate";

const WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"';

export const run = (text: string, format = "") =>
  `<w:r><w:rPr>${format}</w:rPr><w:t xml:space="preserve">${text}</w:t></w:r>`;
export const paragraph = (runs: string, format = "") => `<w:p><w:pPr>${format}</w:pPr>${runs}</w:p>`;

/** `parts` has the XML within each other part, by the part's name. */
export function docxOf(body: string, parts: Record<string, string> = {}) {
  const files = Object.entries({ document: `<w:body>${body}</w:body>`, ...parts }).map(([name, xml]) => [
    `word/${name}.xml`,
    Buffer.from(`<?xml version="1.0" encoding="UTF-8"?><w:${name} ${WORD}>${xml}</w:${name}>`),
  ]);
  return zipSync(Object.fromEntries(files));
}
