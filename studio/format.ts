import type { Pending, Run } from "../actors/index.ts";

export function textOf(value: unknown, indent?: number): string {
  return typeof value === "string" ? value : (JSON.stringify(value, undefined, indent) ?? "");
}

export function duration(ms: number): string {
  if (ms < 1000) return `${ms < 10 ? ms.toFixed(1) : Math.round(ms)} ms`;
  return ms < 60_000 ? `${(ms / 1000).toFixed(1)} s` : `${Math.round(ms / 60_000)} min`;
}

const UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
] as const;
const relative = new Intl.RelativeTimeFormat("en", { style: "short" });

export function when(iso: string): string {
  const seconds = (Date.parse(iso) - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, length]) => Math.abs(seconds) >= length) ?? [];
  return unit
    ? relative.format(Math.trunc(seconds / (size ?? 1)), unit)
    : seconds > 1
      ? "in under a minute"
      : "just now";
}

export function tokens({ usage }: Run): string {
  return (usage.inputTokens + usage.outputTokens).toLocaleString("en");
}

export function dollars(usd: number | undefined): string {
  if (usd === undefined) return "–";
  const digits = usd > 0 && usd < 0.01 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: usd < 1 ? 4 : 2 };
  return usd.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

/** The server's errors are written for programmers. This leaves out the options and ids that a page has no use for. */
export function plainly(message: string): string {
  return message
    .replace(/(, or pass| Pass) repeatEffects: true\./, (_, lead) => (lead === " Pass" ? "" : "."))
    .replace(/^The answer to ".*?" \(\w+ for ".*?"\)/, "The answer")
    .replace(/since ".*?" was asked/, "since this was asked");
}

export function isActive({ status }: Run): boolean {
  return ["PENDING", "READY", "RUNNING", "PAUSED"].includes(status);
}

/** Nobody answers a timer or a signal. */
export function needsPerson({ kind }: Pending): boolean {
  return kind !== "timer" && kind !== "signal";
}

export function linkTo(id: string): string {
  return `#/runs/${encodeURIComponent(id)}`;
}
