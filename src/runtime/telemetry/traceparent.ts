import type { SpanContext } from "@opentelemetry/api";
import { z } from "zod";

const TRACEPARENT = /^00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})$/;

export const traceparentSchema = z.string().regex(TRACEPARENT, "must be a W3C traceparent: 00-<trace>-<span>-<flags>");

/** W3C Trace Context has a header that is malformed ignored, so that tracing never fails a request. */
export function fromHeader(header: string | null | undefined): string | undefined {
  return header && TRACEPARENT.test(header) ? header : undefined;
}

export function toTraceparent({ traceId, spanId, traceFlags }: SpanContext): string | undefined {
  return fromHeader(`00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, "0")}`);
}

export function toSpanContext(traceparent: string | undefined): SpanContext | undefined {
  const [, traceId, spanId, flags] = TRACEPARENT.exec(traceparent ?? "") ?? [];
  if (!traceId || !spanId || !flags) return undefined;
  return { traceId, spanId, traceFlags: Number.parseInt(flags, 16), isRemote: true };
}
