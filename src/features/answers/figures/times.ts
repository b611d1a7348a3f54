import { type Figure, notation, START, textAfter } from "./figure.ts";

const MERIDIEM = String.raw` ?(?<half>[ap])(?:m|\.m\.?)(?![a-z])`;

const ZONE = /^ ?\(?(Z|UTC|GMT|[ECMP][SD]?T|[CEW]ES?T|AE[SD]T|[BIJK]ST)\b(?![+-]\d)/;

/** Times of day. A zone's name must agree where both sides give one. */
export const TIMES = [
  String.raw`${START}(?:(?<from>1[0-2]|[1-9])(?: ?[-–] ?| to ))?(?<hour>1[0-2]|0?[1-9])(?:[:.](?<minute>[0-5]\d)(?::(?<second>[0-5]\d))?)?${MERIDIEM}`,
  // An offset follows the seconds or a `T`: in 09:00-17:00, it is another time.
  String.raw`(?<!\d|\d:)(?<hour>[01]?\d|2[0-4]):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d)(?:\.\d+)?)?(?:(?<=T[\d:.]{5,18}|:\d\d:[\d.]{2,12} ?(?=\+)) ?[+-]\d\d:?\d\d(?!:))?(?!\d)`,
  String.raw`${START}(?<hour>[01]?\d|2[0-4])(?:[h.](?=\d\d(?: Uhr|(?<=h\d\d)\b))|[時点시](?!間) ?|(?= Uhr| o'clock))(?:(?<minute>[0-5]?\d)(?!\d)|(?<thirty>半))?`,
]
  .map((source) => notation(source, timed))
  .concat(
    // In an answer, these words are too often no time of day.
    notation(String.raw`\b(?<word>noon|midday|midnight)\b`, ({ word = "" }) => ({
      tell: (known) => known.add(`time ${/night/i.test(word) ? 0 : 12}:0`),
      isIn: () => true,
    })),
  );

function timed(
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
    tell: (known) => known.add(...minutes, ...exact, ...opening, ...zoned, ...inZone),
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
