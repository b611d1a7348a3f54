/**
 * Marks raised or lowered text that would otherwise change the number or word before it: 450^2, m^2, 101_2.
 * The "st" of "1st" and the "2" of "CO2" read as they are.
 */
export function markShifted(before: string, text: string, shift: "raised" | "lowered"): string {
  if (shift === "lowered") return /\d$/.test(before) && /^\d/.test(text) ? `_${text}` : text;
  const isOrdinal = /\d$/.test(before) && /^(?:st|nd|rd|th|[èe]r?e?|[èe]me|[oa])\b/i.test(text);
  return /\S$/.test(before) && /^[-−+]?[\p{L}\d]/u.test(text) && !isOrdinal ? `^${text}` : text;
}

const ROMAN = { m: 1000, cm: 900, d: 500, cd: 400, c: 100, xc: 90, l: 50, xl: 40, x: 10, ix: 9, v: 5, iv: 4, i: 1 };

/** An item's number in one of Word's formats, such as `lowerLetter`. Any that is not known here is decimal. */
export function listNumber(count: number, format = "decimal"): string {
  if (format === "none") return "";
  if (format === "decimalZero") return `${count}`.padStart(2, "0");
  const [, letterCase, kind] = /^(lower|upper)(Letter|Roman)$/.exec(format) ?? [];
  if (!kind || !(count >= 1 && count < 4000)) return `${count}`;
  const text =
    kind === "Roman" ? roman(count) : String.fromCharCode(97 + ((count - 1) % 26)).repeat(Math.ceil(count / 26));
  return letterCase === "upper" ? text.toUpperCase() : text;
}

function roman(count: number): string {
  const [letters, value] = Object.entries(ROMAN).find(([, value]) => value <= count) ?? [];
  return value ? letters + roman(count - value) : "";
}
