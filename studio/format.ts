import type { Pending, Run } from "../actors/index.ts";

export function textOf(value: unknown, indent?: number): string {
  return typeof value === "string" ? value : (JSON.stringify(value, undefined, indent) ?? "");
}

const UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
] as const;
const relative = new Intl.RelativeTimeFormat("en");

export function duration(ms: number): string {
  if (ms < 1000) return `${ms < 10 ? +ms.toFixed(1) : Math.round(ms)} ms`;
  const [unit, size] = UNITS.find(([, length]) => ms >= length) ?? ["second", 1000];
  return (ms / size).toLocaleString("en", { style: "unit", unit, maximumFractionDigits: 1 });
}

export function when(iso: string): string {
  const ms = Date.parse(iso) - Date.now();
  const [unit, size] = UNITS.find(([, length]) => Math.abs(ms) >= length) ?? [];
  if (unit && size) return relative.format(Math.trunc(ms / size), unit);
  return ms > 1000 ? "in under a minute" : "just now";
}

/** With its zone, so that it can be matched against another system's log. */
export function exactly(iso: string): string {
  return new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });
}

export function count(number: number): string {
  return number.toLocaleString("en");
}

export function tokens({ usage }: Run): string {
  return count(usage.inputTokens + usage.outputTokens);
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

export function isActive({ status }: Pick<Run, "status">): boolean {
  return ["PENDING", "READY", "RUNNING", "PAUSED"].includes(status);
}

/** A run that had not ended when the server last answered may be in any state by now. */
export function statusOf(run: Run, isStale: boolean): Run["status"] | "UNKNOWN" {
  return isStale && isActive(run) ? "UNKNOWN" : run.status;
}

export function whose({ userId, tenantId }: Run): string {
  return [userId, tenantId].filter(Boolean).join(" of ");
}

export function askedAt({ waitingSince, updatedAt }: Run): string {
  return waitingSince ?? updatedAt;
}

/** Nobody answers a timer or a signal. */
export function needsPerson({ kind }: Pending): boolean {
  return kind !== "timer" && kind !== "signal";
}

export function linkTo(id: string): string {
  return `#/runs/${encodeURIComponent(id)}`;
}
