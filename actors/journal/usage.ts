export interface Usage {
  readonly inputTokens: number;
  readonly outputTokens: number;
  /** The part of `inputTokens` that providers read from their caches. */
  readonly cachedInputTokens?: number;
  /** The part of `inputTokens` that providers wrote to their caches. */
  readonly cacheWriteTokens?: number;
  /** The part of `outputTokens` that was reasoning. */
  readonly reasoningTokens?: number;
  /** Absent until a call with a known price is made. */
  readonly costUsd?: number;
  readonly modelCalls?: number;
  /** Calls for which the provider reported no tokens. The other figures leave them out. */
  readonly unreportedCalls?: number;
  /** Calls that were cut off when the run was stopped. The other figures hold estimates for them. */
  readonly estimatedCalls?: number;
}

export const NO_USAGE: Usage = Object.freeze({ inputTokens: 0, outputTokens: 0 });

export function addUsage(a: Usage, b: Usage, times = 1): Usage {
  const sum: { -readonly [Key in keyof Usage]: Usage[Key] } = { ...a };
  for (const name in b) {
    const key = name as keyof Usage;
    const amount = b[key];
    if (typeof amount === "number") sum[key] = (sum[key] ?? 0) + amount * times;
  }
  return sum;
}

/** The most that a run may use. It is checked before each model call, so the last call may overshoot it. */
export interface Budget {
  /** Input and output together. */
  readonly tokens?: number;
  readonly costUsd?: number;
  readonly modelCalls?: number;
}

/** Each limit that is given replaces the one before it, and the others stay. */
export function overrideBudget(base: Budget | undefined, given: Budget | undefined): Budget | undefined {
  if (!given) return base;
  return { ...base, ...Object.fromEntries(Object.entries(given).filter(([, limit]) => limit !== undefined)) };
}

export const BUDGET_MEASURES = ["tokens", "costUsd", "modelCalls"] as const;

/** The lower limit in each measure. */
export function tighterBudget(a: Budget | undefined, b: Budget | undefined): Budget | undefined {
  if (!a || !b) return a ?? b;
  const limits = BUDGET_MEASURES.map(
    (measure) => [measure, Math.min(a[measure] ?? Infinity, b[measure] ?? Infinity)] as const,
  );
  return Object.fromEntries(limits.filter(([, limit]) => Number.isFinite(limit)));
}
