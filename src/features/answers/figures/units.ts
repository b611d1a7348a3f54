/** A unit's size in each kind that it may belong to: "m" is 60 of `time`, or 1000 of `length`. Only like kinds compare. */
export type Unit = ReadonlyMap<string, number>;

const DOLLARS = "usd,cad,aud,nzd,hkd,sgd,mxn";
const CURRENCIES = `${DOLLARS},eur,gbp,jpy,cny,inr,chf,brl,sek,nok,dkk,pln,czk,zar,krw,aed`.split(",");

/** For each kind, the names of its units by their size. A name of four letters or more may end in "s". */
const NAMES: Readonly<Record<string, Readonly<Record<number, string>>>> = {
  percent: { 0.01: "bps|basis point", 1: "%|percent|per cent|pct|percentage|prozent" },
  [CURRENCIES.join()]: { 0.01: "¢|cent|pence|minor" },
  [DOLLARS]: { 1: "$|dollar|buck" },
  usd: { 1: "us$|us dollar|美元" },
  cad: { 1: "c$|ca$|canadian dollar" },
  aud: { 1: "a$|au$|australian dollar" },
  brl: { 1: "r$" },
  eur: { 1: "€|euro" },
  gbp: { 1: "£|pound" },
  jpy: { 1: "¥|yen|円" },
  cny: { 1: "¥|rmb|yuan|元" },
  inr: { 1: "₹|rupee" },
  chf: { 1: "franc" },
  time: {
    0.001: "ms|millisecond",
    1: "sec|secs|second|seconde|segundo|秒",
    60: "m|min|mins|minute|minuto|分钟",
    3600: "h|hr|hrs|hour|heure|hora|小时|時間",
    86400: "day|days|business day|working day|jour|días|dias|天",
    604800: "week|wks|semaine|semana",
  },
  months: { 1: "month|mos|mois|meses|个月", 12: "year|yrs|ans|años|anos" },
  mass: {
    1: "mcg|µg|μg|microgram",
    1000: "mg|milligram",
    1e6: "g|gram|gramme|gramo",
    1e9: "kg|kgs|kilo|kilogram|kilogramme|kilogramo",
  },
  ounces: { 1: "oz|ounce", 16: "lb|lbs|pound" },
  length: {
    1: "mm|millimeter|millimetre",
    10: "cm|centimeter|centimetre",
    1000: "m|meter|metre",
    1e6: "km|kms|kph|kilometer|kilometre",
  },
  inches: { 1: "inch|inches", 12: "ft|foot|feet", 36: "yd|yard", 63360: "mi|mile|mph" },
  volume: { 1: "ml|milliliter|millilitre", 1000: "l|liter|litre|litro" },
  spoons: { 1: "tsp|teaspoon", 3: "tbsp|tablespoon" },
  "international units": { 1: "iu" },
  bytes: { 1: "kb|kib|kilobyte", 1000: "mb|mib|megabyte", 1e6: "gb|gib|gigabyte", 1e9: "tb|tib|terabyte" },
  bandwidth: { 1: "kbps", 1000: "mbps", 1e6: "gbps" },
  energy: { 1: "wh", 1000: "kwh" },
  power: { 1: "w|watt", 1000: "kw|kilowatt" },
  celsius: { 1: "°c" },
  fahrenheit: { 1: "°f" },
};

const UNITS = new Map(CURRENCIES.map((code) => [code, new Map([[code, 1]])]));
for (const [kinds, sizes] of Object.entries(NAMES)) {
  for (const [size, names] of Object.entries(sizes)) {
    for (const name of names.split("|").flatMap((name) => (name.length < 4 ? name : [`${name}s`, name]))) {
      const meanings = kinds.split(",").map((kind) => [kind, Number(size)] as const);
      UNITS.set(name, new Map([...(UNITS.get(name) ?? []), ...meanings]));
    }
  }
}

const NAME = [...UNITS.keys()].join("|").replaceAll("$", "\\$");
const CODE = CURRENCIES.join("|");
// A range has its unit at its end. A currency that digits follow is theirs, as in "2 $30 vouchers".
const AFTER = new RegExp(
  String.raw`^(?:(?: ?[-–] ?| to )[\d.,]{1,12})?[ -]?(?!(?:\p{Sc}|${CODE}) ?\d)(${NAME})(?!(?<=[a-z])\p{sc=Latin})`,
  "iu",
);
const BEFORE = new RegExp(String.raw`(?:\b(${CODE})(?: ?\p{Sc})?|(\b(?:us|ca?|au?|r)\$|[$€£¥₹])) ?-?$`, "iu");
/** The name of a field or a column. Only these units, since `price_per_kg` counts no kilograms. */
const LABEL =
  /(?:^|[\W_]|[a-z](?=[A-Z]))([Cc]ents|[Pp]ence|[Mm]inor|[Pp]ercent|[Pp]ct)(?:_?[Uu]nits)?["']?(?:\n|[:=] ?)-?$/;
/** A field of JSON or CSV such as `warranty_months`, but not `price_per_kg` or `sales_last_30_days`. */
const FIELD = new RegExp(
  String.raw`^(?:(?!per_)[a-z]+_)*(ms|seconds|minutes|hours|days|weeks|months|years|mg|kg|lbs?|cm|km|ml|${CODE})\n$`,
);
const COUNT_FIELD = /(?:^|_)(?:count|qty|quantity|items)\n$/;
const NAMED_CURRENCY = new RegExp(String.raw`(?<![a-z])(?:${CODE})(?![a-z])|(?<=currency(?:_?code)?\n)[a-z]{3}$`, "gm");
/** A plural, as far as its spelling tells. */
const COUNTED = /^ (?!(?:has|was|does|applies|covers|includes|means|remains)\b)(?:item|[a-z]{2,}[^\Wisu]s)\b(?![:=])/;

export function unitAround(before: string, after: string): Unit | undefined {
  const [first, last] = [BEFORE.exec(before)?.slice(1).join(""), AFTER.exec(after)?.[1]];
  // In "$30 CAD", the code says which dollar.
  const name = first && !CURRENCIES.includes(last?.toLowerCase() ?? "") ? first : last;
  return UNITS.get((name ?? (LABEL.exec(before) ?? FIELD.exec(inSnakeCase(before)))?.[1] ?? "").toLowerCase());
}

/** Whether the words after a number without a unit name what it counts, as in "3 items". */
export function countsThings(after: string): boolean {
  return COUNTED.test(after);
}

/** Whether a number without a unit is a count, by the words after it or by its field's name. */
export function isCount(before: string, after: string): boolean {
  return countsThings(after) || COUNT_FIELD.test(inSnakeCase(before));
}

/** The currencies that it may be. None, if it may be something else. */
export function currenciesOf(unit: Unit | undefined): string[] {
  const kinds = [...(unit?.keys() ?? [])];
  return kinds.every((kind) => CURRENCIES.includes(kind)) ? kinds : [];
}

/** Those that a text names by their code, as in `"currency": "CAD"`. */
export function currenciesIn(text: string): string[] {
  return text.toLowerCase().match(NAMED_CURRENCY) ?? [];
}

function inSnakeCase(name: string): string {
  return name.replace(/(?<=[a-z])(?=[A-Z])/g, "_").toLowerCase();
}
