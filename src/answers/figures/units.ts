export interface Unit {
  /** Numbers of one kind can be compared. */
  readonly kinds: readonly string[];
  /** How many of its kind's first unit it is. */
  readonly size: number;
}

/** For each kind, the names of its units by their size. A name of four letters or more may end in "s". */
const NAMES: Readonly<Record<string, Readonly<Record<number, string>>>> = {
  percent: { 1: "%|percent|per cent|pct|percentage|prozent" },
  dollar: { 1: "$|usd|cad|aud|dollar|美元" },
  euro: { 1: "€|eur|euro" },
  sterling: { 1: "£|gbp" },
  "yen or yuan": { 1: "¥|jpy|cny|rmb|yen|yuan|元|円" },
  rupee: { 1: "₹|inr|rupee" },
  franc: { 1: "chf" },
  "dollar,euro,sterling": { 0.01: "¢|cent|pence|minor" },
  time: {
    0.001: "ms|millisecond",
    1: "sec|secs|second|秒",
    60: "min|mins|minute|分钟",
    3600: "h|hr|hrs|hour|小时|時間",
    86400: "day|days|business day|working day|天",
    604800: "week",
  },
  months: { 1: "month|个月", 12: "year" },
  mass: { 1: "mcg|µg|μg|microgram", 1000: "mg|milligram", 1e6: "g|gram", 1e9: "kg|kilo|kilogram" },
  ounces: { 1: "oz|ounce", 16: "lb|lbs" },
  length: {
    1: "mm|millimeter|millimetre",
    10: "cm|centimeter|centimetre",
    1000: "meter|metre",
    1e6: "km|kilometer|kilometre",
  },
  miles: { 1: "mile" },
  volume: { 1: "ml|milliliter|millilitre", 1000: "l|liter|litre" },
  bytes: { 1: "kb", 1000: "mb", 1e6: "gb", 1e9: "tb" },
  celsius: { 1: "°c" },
  fahrenheit: { 1: "°f" },
};

const UNITS = new Map<string, Unit>(
  Object.entries(NAMES).flatMap(([kinds, sizes]) =>
    Object.entries(sizes).flatMap(([size, names]) =>
      names
        .split("|")
        .flatMap((name) => (name.length < 4 ? [name] : [`${name}s`, name]))
        .map((name): [string, Unit] => [name, { kinds: kinds.split(","), size: Number(size) }]),
    ),
  ),
);

const NAME = [...UNITS.keys()].join("|").replace("$", "\\$");
// A range has its unit at its end. A currency that digits follow is theirs, as in "2 $30 vouchers".
const AFTER = new RegExp(
  String.raw`^(?:(?: ?[-–] ?| to )[\d.,]{1,12})?[ -]?(?!(?:\p{Sc}|usd|eur|gbp) ?\d)(${NAME})(?!(?<=[a-z])\p{sc=Latin})`,
  "iu",
);
const BEFORE = /(?:([$€£¥₹])|\b(usd|cad|aud|eur|gbp|jpy|cny|rmb|inr|chf)) ?-?$/i;
/** The name of a field or a column. Only these units, since `price_per_kg` counts no kilograms. */
const LABEL =
  /(?:^|[\W_]|[a-z](?=[A-Z]))([Cc]ents|[Pp]ence|[Mm]inor|[Pp]ercent|[Pp]ct)(?:_?[Uu]nits)?["']?(?:\n|[:=] ?)-?$/;

export function unitAround(before: string, after: string): Unit | undefined {
  const name = BEFORE.exec(before)?.slice(1).join("") ?? AFTER.exec(after)?.[1] ?? LABEL.exec(before)?.[1];
  return name === undefined ? undefined : UNITS.get(name.toLowerCase());
}
