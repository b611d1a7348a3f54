import type { Query } from "../../search/query.ts";
import type { Guard } from "../safety/guard.ts";
import type { MemoryBank } from "./bank.ts";
import { dated } from "./dates.ts";
import { lineOf, type Memory } from "./memory.ts";

/** A memory as a model is shown it. */
export interface MemoryLine {
  readonly id: string;
  readonly text: string;
}

interface Recalled {
  readonly profile: readonly MemoryLine[];
  /** Newest first. They do not depend on the queries. */
  readonly learnings: readonly MemoryLine[];
  /** The matches, best first, and then the others that fit, newest first. */
  readonly others: readonly MemoryLine[];
  /** All of them as they are stored, by id. */
  readonly stored: ReadonlyMap<string, Memory>;
}

interface RecallOptions {
  readonly maxChars: number;
  readonly guard: Guard | undefined;
  readonly signal: AbortSignal;
}

/**
 * "Suggest a snack" shares no word with a peanut allergy, so as many memories as fit are given whatever is asked.
 * Each search adds its best matches, and puts them where a prompt that is too long loses them last.
 */
export async function recall(bank: MemoryBank, searches: readonly Query[], options: RecallOptions): Promise<Recalled> {
  const { maxChars, guard, signal } = options;
  const [profile, { memories, isAll }] = await Promise.all([bank.profile(), bank.newestWithin(maxChars)]);
  const matches = await Promise.all(searches.map((query) => bank.search(query, { signal, byWordsOnly: isAll })));
  const stored = new Map([...profile, ...matches.flat(), ...memories].map((memory) => [memory.id, memory]));
  const lines = new Map((await linesOf([...stored.values()], guard)).map((line) => [line.id, line]));
  const take = ({ id }: Memory): MemoryLine[] => {
    const line = lines.get(id);
    lines.delete(id);
    return line ? [line] : [];
  };
  return {
    profile: profile.flatMap(take),
    learnings: memories.filter(({ kind }) => kind === "learning").flatMap(take),
    others: [...lines.values()],
    stored,
  };
}

/** Those that the input policies let through. The dates are added afterwards, so that no rule takes one for a secret. */
export async function linesOf(memories: readonly Memory[], guard: Guard | undefined): Promise<MemoryLine[]> {
  const lines = memories.map((memory) => ({ ...memory, text: lineOf(memory) }));
  const passed = guard ? await passedLines(lines, guard) : lines;
  return passed.map(({ id, text, at }) => ({ id, text: dated(text, at) }));
}

/** To save calls, a rule that asks a model reads them all at once. If it finds anything, each half is read again. */
async function passedLines(lines: readonly Memory[], guard: Guard): Promise<readonly Memory[]> {
  const { input } = guard.policies;
  if (lines.length <= 1 || !input.some(({ asksElsewhere }) => asksElsewhere))
    return guard.filter(lines, "memory", (line, change) => ({ ...line, text: change(line.text) }));
  const texts = lines.map(({ text }) => text);
  const verdict = await guard.check(texts, input, "memory");
  if (!verdict.stoppedBy && verdict.passed.every((text, at) => text === texts[at])) return lines;
  const middle = Math.floor(lines.length / 2);
  return (
    await Promise.all([passedLines(lines.slice(0, middle), guard), passedLines(lines.slice(middle), guard)])
  ).flat();
}
