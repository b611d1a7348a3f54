/** About 400 tokens of English: room for a thought, and six of them are still a small part of a prompt. */
const MAX_PASSAGE_CHARS = 1500;
/** A passage is cut no shorter than this for the sake of a better break. */
const MIN_PASSAGE_CHARS = 500;

/** Best first: after a paragraph, a sentence, a line, a word. */
const BREAKS = [/\n[^\S\n]*\n/g, /[.!?]["')”’]?\s|[。！？।]/g, /\n/g, /\s/g];

/** Cuts text into passages, each at the best break that leaves it a fair length. */
export function split(text: string): string[] {
  const passages: string[] = [];
  for (let rest = text.trim(); rest !== ""; ) {
    const end = rest.length <= MAX_PASSAGE_CHARS ? rest.length : lastBreak(rest.slice(0, MAX_PASSAGE_CHARS));
    passages.push(rest.slice(0, end).trimEnd());
    rest = rest.slice(end).trimStart();
  }
  return passages;
}

function lastBreak(window: string): number {
  for (const pattern of BREAKS) {
    const last = [...window.matchAll(pattern)].at(-1);
    if (last && last.index >= MIN_PASSAGE_CHARS) return last.index + last[0].length;
  }
  return window.replace(/\p{Surrogate}$/u, "").length;
}
