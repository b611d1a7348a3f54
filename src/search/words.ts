const UNSPACED =
  "\\p{scx=Han}\\p{scx=Hiragana}\\p{scx=Katakana}\\p{sc=Hangul}\\p{sc=Thai}\\p{sc=Lao}\\p{sc=Khmer}\\p{sc=Myanmar}";
const UNSPACED_RUN = new RegExp(`(?:(?=[\\p{L}\\p{M}])[${UNSPACED}])+`, "gu");
const WORD = /[\p{L}\p{N}\p{M}]+/gu;

/** Of a longer query only this much is read, half from each end, which is where people put what they want. */
const MAX_QUERY_CHARS = 2000;

/** In a small collection these are rare enough to look telling, and they are not. */
const FILLERS = new Set(
  `a an the and or but if of to in on at by for from with about as is are was were be been am do does did have has had
  i me my we our you your he she his her it its they their this that these those there what which who when where why how
  can could should would s t please 的 了 是 吗 呢 我 你 の は を が に`.split(/\s+/),
);

/** Text without spaces is read as its characters and their pairs, which needs no dictionary. */
export function spaced(text: string): string {
  return text.normalize("NFKC").replace(UNSPACED_RUN, (run) => {
    const characters = [...run];
    return ` ${characters.map((each, at) => (at === 0 ? each : `${characters[at - 1]}${each} ${each}`)).join(" ")} `;
  });
}

export function shortened(query: string): string {
  if (query.length <= MAX_QUERY_CHARS) return query;
  const half = MAX_QUERY_CHARS / 2;
  return `${query.slice(0, half)} ${query.slice(-half)}`.replace(/\p{Surrogate}/gu, "");
}

/** The distinct words worth looking for. They are letters and digits only, so none can be taken for query syntax. */
export function queryWords(query: string): string[] {
  const words = [...new Set(spaced(query).match(WORD))];
  const telling = words.filter((word) => !FILLERS.has(word.toLowerCase()));
  return telling.length > 0 ? telling : words;
}
