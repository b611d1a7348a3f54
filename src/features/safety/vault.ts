import { createHmac, randomBytes } from "node:crypto";
import type { RunState, VaultEntry } from "../../../actors/index.ts";
import { type StepOptions, stepOptionsOf } from "../../pipeline/state.ts";
import { mapTexts } from "./texts.ts";

export const VAULT_PREFIX = "vault:";

/** The name of the entry that holds the secret from which placeholders are made. */
const SECRET = "secret";
const MAX_LABEL_CHARS = 24;
const DIGEST_CHARS = 10;
/** A shorter value is masked again only as a whole word, or "Ann" would be found in "cannot". */
const MIN_CHARS_WITHIN_WORD = 8;

const PLACEHOLDER = new RegExp(`\\[[A-Z0-9_]{1,${MAX_LABEL_CHARS}}_[0-9a-f]{${DIGEST_CHARS}}\\]`, "g");
/** Of the scripts that put spaces between words. */
const WORD_CHAR = /[\p{Cased}\p{N}]/u;

/** What may yet become a placeholder, at the end of a text. */
export const PLACEHOLDER_START = new RegExp(`\\[\\w{0,${MAX_LABEL_CHARS + 1 + DIGEST_CHARS}}$`);

/** The entries that a run has added to its vault. */
export function vaultEntriesOf({ records }: RunState): VaultEntry[] {
  return [...records].flatMap(([key, value]): VaultEntry[] =>
    key.startsWith(VAULT_PREFIX) ? [[key.slice(VAULT_PREFIX.length), value as string]] : [],
  );
}

/** A run's own entries, and those that it has inherited. */
export function knownEntriesOf(run: RunState): VaultEntry[] {
  return [...(inheritanceOf(stepOptionsOf(run.created))?.vault ?? []), ...vaultEntriesOf(run)];
}

/** For reading stored runs: it has all that they knew, and stores nothing. */
export function vaultOf(runs: readonly RunState[], more: Iterable<VaultEntry> = []): Vault {
  return new Vault([...runs.flatMap(knownEntriesOf), ...more], () => {});
}

/** The entries of these texts' placeholders, and the secret, with which a value gets the same placeholder again. */
export function entriesUsedIn(texts: readonly string[], entries: readonly VaultEntry[]): VaultEntry[] {
  const used = new Set([SECRET, ...texts.flatMap((text) => text.match(PLACEHOLDER) ?? [])]);
  return entries.filter(([name]) => used.has(name));
}

/** Gives placeholders the numbers in which they come in `text`, in place of their secret digests, and back. */
export function numberPlaceholders(text: string): Record<"number" | "restore", (text: string) => string> {
  const numbered = Array.from(new Set(text.match(PLACEHOLDER)), (found, index): [string, string] => [
    found,
    `${found.slice(0, -DIGEST_CHARS - 1)}${String(index + 1).padStart(DIGEST_CHARS, "0")}]`,
  ]);
  const by = (names: Map<string, string>) => (given: string) =>
    given.replace(PLACEHOLDER, (found) => names.get(found) ?? found);
  return { number: by(new Map(numbered)), restore: by(new Map(numbered.map(([found, name]) => [name, found]))) };
}

/**
 * Placeholders and their values. A placeholder is a keyed digest and not a count, so runs that work side by side agree
 * on it, nobody can guess one, and one that strays into another conversation stands for nothing there.
 */
export class Vault {
  /** In the order in which they were learned. */
  readonly lowerCaseValues: string[] = [];
  readonly #values = new Map<string, string>();
  readonly #placeholders = new Map<string, string>();
  /** By a value in lower case. */
  readonly #labels = new Map<string, string>();
  /** The lengths of the values that begin with each character, longest first. */
  readonly #lengths = new Map<string, number[]>();
  readonly #store: (entry: VaultEntry) => void;
  #secret: string | undefined;

  constructor(known: Iterable<VaultEntry>, store: (entry: VaultEntry) => void) {
    for (const entry of known) this.#learn(entry);
    this.#store = store;
  }

  get isEmpty(): boolean {
    return this.#values.size === 0;
  }

  /** For a child, who must make the same placeholders. */
  get entries(): VaultEntry[] {
    return [[SECRET, this.#key()], ...this.#values];
  }

  add(entry: VaultEntry): void {
    if (entry[0] === SECRET ? this.#secret !== undefined : this.#values.has(entry[0])) return;
    this.#store(entry);
    this.#learn(entry);
  }

  /** The placeholder that stands for a value from now on. */
  hide(text: string, label: string): string {
    // A rule may match a placeholder, or a text around one.
    const value = this.restoreText(text);
    const known = this.#placeholders.get(value);
    if (known) return known;
    let placeholder = this.#digest(label, `0:${value}`);
    for (let round = 1; this.#values.has(placeholder); round++) placeholder = this.#digest(label, `${round}:${value}`);
    this.add([placeholder, value]);
    return placeholder;
  }

  /** A placeholder that is the same for the same value, but is never restored. */
  pseudonym(value: string, label: string): string {
    return this.#digest(label, `for good:${value}`);
  }

  mask<Value>(value: Value): Value {
    return this.isEmpty ? value : mapTexts(value, this.maskText);
  }

  restore<Value>(value: Value): Value {
    return this.isEmpty ? value : mapTexts(value, (text) => this.restoreText(text));
  }

  /** One pass, so a value that looks like a placeholder stays as it is. */
  restoreText(text: string, write: (value: string) => string = String): string {
    return text.replace(PLACEHOLDER, (placeholder) => {
      const value = this.#values.get(placeholder);
      return value === undefined ? placeholder : write(value);
    });
  }

  /** Where a text has this vault's placeholders. */
  placeholdersIn(text: string): { start: number; end: number }[] {
    if (this.isEmpty) return [];
    return [...text.matchAll(PLACEHOLDER)].flatMap(({ 0: found, index }) =>
      this.#values.has(found) ? { start: index, end: index + found.length } : [],
    );
  }

  /** Masks the values that are known, in capitals or not. */
  readonly maskText = (text: string): string => {
    if (this.isEmpty) return text;
    const lower = lowerAscii(text);
    const taken = new Map(this.placeholdersIn(text).map(({ start, end }) => [start, end]));
    let masked = "";
    let from = 0;
    for (let at = 0; at < text.length; ) {
      const length = taken.has(at) ? undefined : this.#lengthAt(lower, at);
      if (length === undefined) {
        at = taken.get(at) ?? at + 1;
        continue;
      }
      const label = this.#labels.get(lower.slice(at, at + length)) as string;
      masked += text.slice(from, at) + this.hide(text.slice(at, at + length), label);
      at += length;
      from = at;
    }
    return masked + text.slice(from);
  };

  #lengthAt(lower: string, at: number): number | undefined {
    const joins = (index: number): boolean =>
      WORD_CHAR.test(lower.charAt(index - 1)) && WORD_CHAR.test(lower.charAt(index));
    return this.#lengths
      .get(lower.charAt(at))
      ?.find(
        (length) =>
          at + length <= lower.length &&
          this.#labels.has(lower.slice(at, at + length)) &&
          (length >= MIN_CHARS_WITHIN_WORD || !(joins(at) || joins(at + length))),
      );
  }

  #learn([name, value]: VaultEntry): void {
    if (name === SECRET) {
      this.#secret ??= value;
      return;
    }
    this.#values.set(name, value);
    if (!this.#placeholders.has(value)) this.#placeholders.set(value, name);
    const lower = lowerAscii(value);
    this.lowerCaseValues.push(lower);
    this.#labels.set(lower, name.slice(1, name.lastIndexOf("_")));
    const lengths = new Set(this.#lengths.get(lower.charAt(0))).add(lower.length);
    this.#lengths.set(
      lower.charAt(0),
      [...lengths].sort((a, b) => b - a),
    );
  }

  #key(): string {
    if (this.#secret === undefined) this.add([SECRET, randomBytes(16).toString("hex")]);
    return this.#secret as string;
  }

  #digest(label: string, text: string): string {
    const name =
      label
        .toUpperCase()
        .replace(/[^A-Z0-9]+/g, "_")
        .slice(0, MAX_LABEL_CHARS) || "VALUE";
    return `[${name}_${createHmac("sha256", this.#key()).update(text).digest("hex").slice(0, DIGEST_CHARS)}]`;
  }
}

/** Only A to Z, because other letters may change their length with their case. */
export function lowerAscii(text: string): string {
  return text.replace(/[A-Z]+/g, (capitals) => capitals.toLowerCase());
}

/** What a run under policies gives its children. */
export interface Inheritance {
  readonly vault: readonly VaultEntry[];
  /** The ancestors whose input policies cover what people say to the child: steering, and answers to its pauses. */
  readonly agents: readonly string[];
}

export function inheritanceOf(options: StepOptions | undefined): Inheritance | undefined {
  return options?.heritage as Inheritance | undefined;
}
