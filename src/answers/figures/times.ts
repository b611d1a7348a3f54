import { type Figure, notation, START } from "./figure.ts";

const MERIDIEM = String.raw` ?(?<half>[ap])(?:m|\.m\.?)(?![a-z])`;

/** Times of day. Their zones are not read. */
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

function timed({ from, hour = "", minute, thirty, second, half }: Record<string, string>): Figure {
  const onDial = Number(hour) % 12;
  const bothHalves = (value: number): number[] => [value % 12, (value % 12) + 12];
  // 5:00 may be in the afternoon, but 05:00 is not.
  const plain = /^(?:[1-9]|1[01])$/.test(hour) && !second ? bothHalves(onDial) : [Number(hour) % 24];
  const hours = half ? [onDial + (/p/i.test(half) ? 12 : 0)] : plain;
  const minutes = hours.map((each) => `time ${each}:${thirty ? 30 : Number(minute ?? 0)}`);
  const exact = minutes.map((time) => (Number(second) ? `${time}:${Number(second)}` : time));
  const opening = from ? bothHalves(Number(from)).map((each) => `time ${each}:0`) : [];
  return {
    tell: (known) => known.add(...minutes, ...exact, ...opening),
    isIn: (known) => known.has(...exact) && (!from || known.has(...opening)),
  };
}
