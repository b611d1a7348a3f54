import { BARE, type Figure, type Known, UNITLESS, WITH_UNIT } from "./figure.ts";
import { countsThings, currenciesOf, isCount, type Unit } from "./units.ts";

export const SCALES: Readonly<Record<string, number>> = {
  hundred: 1e2,
  k: 1e3,
  thousand: 1e3,
  千: 1e3,
  万: 1e4,
  lakh: 1e5,
  m: 1e6,
  million: 1e6,
  crore: 1e7,
  亿: 1e8,
  億: 1e8,
  b: 1e9,
  bn: 1e9,
  billion: 1e9,
  trillion: 1e12,
};

/** How far rounding may move a number, as a share of it: 15.3 may be 15, but 1.5 is not 2. */
const TOLERANCE = { plain: 0.025, scaled: 0.05, hedged: 0.15 };

const HEDGE =
  /(?:\b(?:(over|more than)|(under|less than)|about|around|roughly|nearly|almost|approx(?:\.|imately)?|circa|ca\.|etwa|environ)|[~≈约約]) ?(?:\p{Sc}|[a-z]{3} )?$/iu;

const SIGN = /(?:^|[\s(:=|,*])([-+])\p{Sc}?$|\p{Sc}([-+])$/u;
/** Words that stand for a minus. */
const DOWNWARD =
  /minus|below|negative|discount|refund|credit|coupon|\boff\b|\bowe|overdra|\bloss|down|fell|drop|decreas/i;

export interface Quantity {
  readonly value: number;
  /** The place value of its last digit: 0.1 for 2.5. */
  readonly step: number;
  readonly isScaled?: boolean;
  readonly unit: Unit | undefined;
  readonly before: string;
  readonly after: string;
}

/**
 * A number with a unit is supported by one of the same kind, or by a bare one. So "3 items" does not support
 * "3 months", and nor does "3 months" support "3 items".
 */
export function quantityFigure(quantity: Quantity): Figure {
  const { value, unit, before, after } = quantity;
  const isPercent = unit?.has("percent");
  const isCents = unit?.get("usd") === 0.01;
  return {
    addTo(known) {
      if (!isCents) addCurrencies(known, currenciesOf(unit));
      const kinds = unit ?? (isCount(before, after) ? [] : [[BARE, 1] as const]);
      for (const sign of ["", ...signsOf(quantity)]) {
        known.addNumber(sign + (unit ? WITH_UNIT : UNITLESS), value);
        if (isPercent || isCents) known.addNumber(sign + WITH_UNIT, value / 100);
        for (const [kind, size] of kinds) known.addNumber(sign + kind, value * size);
      }
    },
    isIn(known) {
      const [min, max] = rangeOf(quantity);
      const signs = signMatters(quantity) ? signsOf(quantity) : [""];
      const has = (kind: string, size = 1): boolean =>
        signs.some((sign) => known.hasNumber(sign + kind, min * size, max * size));
      if (!unit) return has(UNITLESS) || (!countsThings(after) && has(WITH_UNIT));
      if (isOtherCurrency(known, currenciesOf(unit))) return false;
      // A bare 1 is far more often a count than 100%.
      const isShare = isPercent && value % 100 !== 0 && has(BARE, 0.01);
      return has(BARE) || isShare || [...unit].some(([kind, size]) => has(kind, size));
    },
  };
}

export function addCurrencies(known: Known, codes: readonly string[]): void {
  for (const code of codes) known.add("currency", `currency ${code}`);
}

/** Evidence often gives the currency apart from the amount. */
function isOtherCurrency(known: Known, codes: readonly string[]): boolean {
  return codes.length > 0 && known.has("currency") && !known.has(...codes.map((code) => `currency ${code}`));
}

function signsOf({ before, after }: Quantity): string[] {
  if (DOWNWARD.test(`${before} ${after}`)) return ["-", "+"];
  return [SIGN.exec(before)?.slice(1).join("") ?? "+"];
}

/** Elsewhere a number without a sign is a size: a payment of -30 is $30 spent. */
export function signMatters({ unit, before }: Pick<Quantity, "unit" | "before">): boolean {
  return SIGN.test(before) || /balance/i.test(before) || ["celsius", "fahrenheit"].some((kind) => unit?.has(kind));
}

/** The numbers that it may stand for. */
function rangeOf({ value, step, isScaled, unit, before }: Quantity): [min: number, max: number] {
  const [hedge, over, under] = HEDGE.exec(before) ?? [];
  if (!hedge) {
    // It may be a dose.
    if (unit?.has("mass") || unit?.has("volume")) return [value, value];
    const slack = Math.min(step / 2, value * (isScaled ? TOLERANCE.scaled : TOLERANCE.plain));
    return [value - slack, value + slack];
  }
  // "About 1,200" is given to the hundred.
  let place = step;
  while (value > 0 && Math.round(value / step) % Math.round((place * 10) / step) === 0) place *= 10;
  const slack = Math.min(over || under ? place : place / 2, value * TOLERANCE.hedged);
  return [over ? value : value - slack, under ? value : value + slack];
}
