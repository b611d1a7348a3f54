import { isDeepStrictEqual } from "node:util";

type Fields = Readonly<Record<string, unknown>>;

/** A place that two calls have both changed. */
export interface Clash {
  readonly path: string;
  /** It is a word or a flag that each has simply set, so one at a time they would have left the same. */
  readonly isOverwrite: boolean;
}

/**
 * One value from two calls' changes to `base`, in call order. Items that both have appended and changes to different
 * fields are all kept. Where both have changed the same thing the second wins, and `onClash` hears where.
 */
export function combine(
  base: unknown,
  first: unknown,
  second: unknown,
  path: string,
  onClash: (clash: Clash) => void,
): unknown {
  if (isDeepStrictEqual(base, first)) return second;
  if (isDeepStrictEqual(base, second)) return first;
  const items = base ?? [];
  if (Array.isArray(items) && extend(items, first) && extend(items, second))
    return [...first, ...second.slice(items.length)];
  const fields = base ?? {};
  if (isPlain(fields) && isPlain(first) && isPlain(second)) {
    const own = (from: Fields, name: string): unknown => (Object.hasOwn(from, name) ? from[name] : undefined);
    const combined = Object.keys({ ...first, ...second }).map((name) => [
      name,
      combine(own(fields, name), own(first, name), own(second, name), `${path}.${name}`, (clash) =>
        onClash({ ...clash, isOverwrite: false }),
      ),
    ]);
    return Object.fromEntries(combined.filter(([, value]) => value !== undefined));
  }
  const isSet = (value: unknown): boolean =>
    typeof value === "string" ? !(typeof base === "string" && value.startsWith(base)) : typeof value === "boolean";
  const isOverwrite = isSet(first) && isSet(second);
  // Two calls that each add 1 to a count, or take an item from a list, agree. One of them is lost all the same.
  if (!isOverwrite || first !== second) onClash({ path, isOverwrite });
  return second;
}

function extend(items: readonly unknown[], longer: unknown): longer is unknown[] {
  return (
    Array.isArray(longer) && longer.length >= items.length && isDeepStrictEqual(longer.slice(0, items.length), items)
  );
}

function isPlain(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}
