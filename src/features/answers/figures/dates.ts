import { BARE, type Figure, type Notation, notation, START, textAfter, textBefore, UNITLESS } from "./figure.ts";

const MERIDIEM = String.raw` ?(?<half>[ap])(?:m|\.m\.?)(?![a-z])`;

const ZONE = /^ ?\(?(Z|UTC|GMT|[ECMP][SD]?T|[CEW]ES?T|AE[SD]T|[BIJK]ST)\b(?![+-]\d)/;

/** Times of day. A zone's name must agree where both sides give one. */
const TIMES = [
  String.raw`${START}(?:(?<from>1[0-2]|[1-9])(?: ?[-–] ?| to ))?(?<hour>1[0-2]|0?[1-9])(?:[:.](?<minute>[0-5]\d)(?::(?<second>[0-5]\d))?)?${MERIDIEM}`,
  // An offset follows the seconds or a `T`: in 09:00-17:00, it is another time.
  String.raw`(?<!\d|\d:)(?<hour>[01]?\d|2[0-4]):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d)(?:\.\d+)?)?(?:(?<=T[\d:.]{5,18}|:\d\d:[\d.]{2,12} ?(?=\+)) ?[+-]\d\d:?\d\d(?!:))?(?!\d)`,
  String.raw`${START}(?<hour>[01]?\d|2[0-4])(?:[h.](?=\d\d(?: Uhr|(?<=h\d\d)\b))|[時点시](?!間) ?|(?= Uhr| o'clock))(?:(?<minute>[0-5]?\d)(?!\d)|(?<thirty>半))?`,
]
  .map((source) => notation(source, timeFigure))
  .concat(
    // In an answer, these words are too often no time of day.
    notation(String.raw`\b(?<word>noon|midday|midnight)\b`, ({ word = "" }) => ({
      addTo: (known) => known.add(`time ${/night/i.test(word) ? 0 : 12}:0`),
      isIn: () => true,
    })),
  );

function timeFigure(
  { from, hour = "", minute, thirty, second, half }: Record<string, string>,
  match: RegExpExecArray,
): Figure {
  const onDial = Number(hour) % 12;
  const bothHalves = (value: number): number[] => [value % 12, (value % 12) + 12];
  // 5:00 may be in the afternoon, but 05:00 is not.
  const plain = /^(?:[1-9]|1[01])$/.test(hour) && !second ? bothHalves(onDial) : [Number(hour) % 24];
  const hours = half ? [onDial + (/p/i.test(half) ? 12 : 0)] : plain;
  const minutes = hours.map((each) => `time ${each}:${thirty ? 30 : Number(minute ?? 0)}`);
  const exact = minutes.map((time) => (Number(second) ? `${time}:${Number(second)}` : time));
  const opening = from ? bothHalves(Number(from)).map((each) => `time ${each}:0`) : [];
  const zone = zoneAt(textAfter(match));
  const zoned = zone ? minutes.map((time) => `${time} zoned`) : [];
  const inZone = zoned.map((time) => `${time} ${zone}`);
  return {
    addTo: (known) => known.add(...minutes, ...exact, ...opening, ...zoned, ...inZone),
    isIn: (known) =>
      known.has(...exact) && (!from || known.has(...opening)) && (!known.has(...zoned) || known.has(...inZone)),
  };
}

/** People write PST, PDT and PT for one another. */
function zoneAt(text: string): string | undefined {
  return ZONE.exec(text)?.[1]
    ?.replace(/^(?:Z|GMT)$/, "UTC")
    .replace(/[SD]T$/, "T");
}

/** The languages whose names of months are read. */
const LOCALES = "en de fr es it pt nl sv da nb fi pl cs ro ru uk el tr id".split(" ");

const YEAR = String.raw`(?<year>[12]\d{3})`;
const DAY = String.raw`(?:3[01]|[12]\d|0?[1-9])`;
const ORDINAL = "(?:st|nd|rd|th|er|º)?";
const DAYS = String.raw`(?<day>${DAY})${ORDINAL}(?:\.?(?: ?[-–] ?| to | and )(?<lastDay>${DAY})${ORDINAL})?`;
const END = String.raw`(?![\d%]|[.:]\d|,\d{3}(?!\d))`;
const WEEKDAYS = ["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"];
const WEEKDAY = new RegExp(String.raw`\b(${WEEKDAYS.join("|")})(?:(?:s|nes|rs|ur)?day|\.)?,? (?:the )?$`);

/** A date, or the part of one that was written. */
interface Day {
  readonly year?: number | undefined;
  readonly month: number;
  readonly day?: number | undefined;
}

let notations: readonly Notation[] | undefined;

/** Made on first use, since it takes a while to list the months. */
export function dateNotations(): readonly Notation[] {
  notations ??= [...NUMERIC_DATES, COMPACT_DATE, ...TIMES, ...namedDates(), DAY_AND_MONTH];
  return notations;
}

const NUMERIC_DATES = [
  String.raw`${START}${YEAR}(?<gap>[-/.])(?<month>\d\d?)\k<gap>(?<day>\d\d?)(?!\d|\.\d)`,
  String.raw`${START}(?:${YEAR} ?[年년] ?)?(?<month>\d\d?) ?[月월](?: ?(?<day>\d\d?) ?[日号일])?`,
  String.raw`(?<![\w-])${YEAR}-(?<month>0\d|1[0-2])(?![\w-])`,
]
  .map((source) => notation(source, ({ year, month, day }) => dateFigure([dayOf(year, month, day)])))
  .concat(
    notation(
      String.raw`${START}(?<first>\d\d?)(?<gap>[-/.])(?<second>\d\d?)\k<gap>(?<year>[12]\d{3}|(?<=/)\d\d|(?<=\d\d\.\d\d\.)\d\d)(?!\d|\.\d)`,
      ({ first, gap, second, year = "" }) => {
        const full = year.padStart(4, "20");
        return ambiguousDate(dayOf(full, second, first), gap === "." ? undefined : dayOf(full, first, second));
      },
    ),
  );

/** 20270305 may as well be an id or an amount. */
const COMPACT_DATE = notation(
  String.raw`${START}(?<year>20\d\d)(?<month>\d\d)(?<day>\d\d)${END}`,
  (parts, [digits]) => {
    const date = dateFigure([dayOf(parts.year, parts.month, parts.day)]);
    return (
      date && {
        addTo(known) {
          date.addTo(known);
          known.add(`digits ${digits}`);
          for (const kind of [UNITLESS, BARE]) known.addNumber(kind, Number(digits));
        },
        isIn: (known) => date.isIn(known) || known.has(`digits ${digits}`) || known.hasValue(Number(digits)),
      }
    );
  },
);

/** 3/5 may as well be a score or a fraction, and 03/27 a card's last month. */
const DAY_AND_MONTH = notation(String.raw`${START}(?<!/)(?<first>\d\d?)/(?<second>\d\d?)(?!/)${END}`, (parts) => {
  const { first, second = "" } = parts;
  const days = [dayOf(undefined, first, second), dayOf(undefined, second, first), dayOf(`20${second}`, first)];
  const numbers = [Number(first), Number(second)];
  const [same, swapped] = [`written ${numbers.join("/")}`, `written ${Number(second)}/${Number(first)}`];
  const facts = days.filter((day) => day !== undefined).map(nameOf);
  return {
    addTo(known) {
      known.add(same, ...facts);
      for (const number of numbers) known.addNumber(UNITLESS, number);
    },
    isIn: (known) =>
      known.has(same) ||
      (!known.has(swapped) && (known.has(...facts) || numbers.every((number) => known.hasValue(number)))),
  };
});

function namedDates(): Notation[] {
  const months = new Map([["sept", 9]]);
  const styles = [
    ...LOCALES.flatMap((locale) => [
      new Intl.DateTimeFormat(locale, { month: "long" }),
      new Intl.DateTimeFormat(locale, { month: "long", day: "numeric" }),
    ]),
    new Intl.DateTimeFormat("en", { month: "short" }),
  ];
  for (const style of styles) {
    for (let month = 1; month <= 12; month++) {
      const name = style.formatToParts(new Date(2000, month - 1, 15)).find(({ type }) => type === "month")?.value;
      if (name && /^\p{L}+$/u.test(name)) months.set(name.toLowerCase(), month);
    }
  }
  const name = String.raw`(?<!\p{L})(?<name>${[...months.keys()].join("|")})(?!\p{L})`;
  const year = String.raw`(?:\.?,? (?:de |of )?|-)${YEAR}${END}`;
  const read = (
    { year, name = "", day, lastDay }: Record<string, string>,
    match: RegExpExecArray,
  ): Figure | undefined => {
    // As in "5 may be late".
    if (name === "may" && !year) return undefined;
    const days = lastDay ? [day, lastDay] : [day];
    const [, weekday] = WEEKDAY.exec(textBefore(match)) ?? [];
    return dateFigure(
      days.map((each) => dayOf(year, months.get(name.toLowerCase()), each)),
      day && weekday,
    );
  };
  return [
    String.raw`${START}${DAYS}(?:\.? (?:of |de )?|-)${name}(?!\.? ${DAY}${ORDINAL}, \d{4})(?:${year})?`,
    String.raw`${name}\.? (?:the )?${DAYS}${END}(?:${year})?`,
    `${name}${year}`,
  ].map((source) => notation(source, read));
}

function dayOf(year: string | undefined, month: string | number | undefined, day?: string): Day | undefined {
  const isReal = Number(month) >= 1 && Number(month) <= 12 && (!day || (Number(day) >= 1 && Number(day) <= 31));
  if (!isReal) return undefined;
  return { year: year ? Number(year) : undefined, month: Number(month), day: day ? Number(day) : undefined };
}

function nameOf({ year, month, day }: Day): string {
  return `date ${year ?? ""}-${month}-${day ?? ""}`;
}

/** One date, or both ends of a range. A year that the evidence gives elsewhere completes a date that has none. */
function dateFigure(read: readonly (Day | undefined)[], weekday?: string): Figure | undefined {
  const days = read.filter((day) => day !== undefined);
  const [first] = days;
  if (!first || days.length < read.length) return undefined;
  const onWeekday = (name: string | undefined, { month, day }: Day): string => `${name} ${nameOf({ month, day })}`;
  return {
    addTo(known) {
      if (weekday) known.add(onWeekday(weekday, first));
      for (const date of days) {
        const { year, month, day } = date;
        known.add(...[date, { year, month }, { month, day }, { month }].map(nameOf), `day ${day}`);
        known.add(year ? onWeekday(weekdayOf(date), date) : `any year's ${nameOf(date)}`);
        if (year) known.addNumber(UNITLESS, year);
      }
    },
    isIn(known) {
      const isDated = ({ year, month, day }: Day): boolean =>
        known.has(nameOf({ year, month, day })) ||
        (known.has(`any year's ${nameOf({ month, day })}`) && known.hasValue(Number(year)));
      const weekdays = WEEKDAYS.filter((name) => known.has(onWeekday(name, first)));
      return days.every(isDated) && (!weekday || weekdays.length === 0 || weekdays.includes(weekday));
    },
  };
}

function weekdayOf({ year = 0, month, day }: Day): string | undefined {
  return WEEKDAYS[new Date(Date.UTC(year, month - 1, day)).getUTCDay()];
}

/** 03/05/2027 is in March or in May. Either will do, but 05/03/2027 is then another day. */
function ambiguousDate(dayFirst: Day | undefined, monthFirst: Day | undefined): Figure | undefined {
  if (!dayFirst || !monthFirst) return dateFigure([dayFirst ?? monthFirst]);
  const readings = [dateFigure([dayFirst]), dateFigure([monthFirst])] as Figure[];
  const [same, swapped] = [`written ${nameOf(dayFirst)}`, `written ${nameOf(monthFirst)}`];
  return {
    addTo(known) {
      known.add(same);
      for (const reading of readings) reading.addTo(known);
    },
    isIn: (known) => known.has(same) || (!known.has(swapped) && readings.some((reading) => reading.isIn(known))),
  };
}
