/** Codes of errors that can come after the request has gone out. A refused connection or unknown host cannot. */
const LOST_CODES: ReadonlySet<unknown> = new Set([
  "OUTCOME_UNKNOWN",
  "TOOL_TIMEOUT",
  "ECONNRESET",
  "ECONNABORTED",
  "EPIPE",
  "ETIMEDOUT",
  "ESOCKETTIMEDOUT",
  "ERR_STREAM_PREMATURE_CLOSE",
  "ERR_HTTP2_STREAM_ERROR",
  "UND_ERR_SOCKET",
  "UND_ERR_HEADERS_TIMEOUT",
  "UND_ERR_BODY_TIMEOUT",
  "PROTOCOL_CONNECTION_LOST",
]);

/** A server or gateway that fails like this may have acted first. */
const LOST_STATUSES: ReadonlySet<unknown> = new Set([500, 502, 504]);

/** As in `AbortError`, `TimeoutError`, and SDKs' `StripeConnectionError` or `APIConnectionError`. */
const LOST_NAME = /Abort|Timeout|Connection/;

const LOST_MESSAGE =
  /socket hang up|other side closed|^terminated$|connection (?:was )?(?:terminated|closed|lost|reset|dropped)|ECONNRESET|timed out/i;

/** How far down a chain of causes to look. Chains can be circular. */
const MAX_CAUSES = 8;

/** Whether an error leaves it open if the other side acted. When in doubt it says yes: a person can then check. */
export function leavesOutcomeOpen(error: unknown): boolean {
  let cause = error;
  for (let depth = 0; depth < MAX_CAUSES && typeof cause === "object" && cause !== null; depth++) {
    const { code, name, type, message, status, statusCode } = cause as Record<string, unknown>;
    // The thrower knows, so there is nothing to guess from its words or its causes.
    if (code === "TOOL_FAILED") return false;
    if (LOST_STATUSES.has(status ?? statusCode)) return true;
    if (LOST_CODES.has(code) || (typeof message === "string" && LOST_MESSAGE.test(message))) return true;
    if ([name, type, cause.constructor?.name].some((kind) => typeof kind === "string" && LOST_NAME.test(kind)))
      return true;
    cause = (cause as Error).cause;
  }
  return false;
}
