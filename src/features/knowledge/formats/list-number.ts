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
