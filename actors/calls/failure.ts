import type { Failure } from "../../machines/call.ts";

/** Codes of errors that can come after the request has gone out. */
const LOST_CODES: ReadonlySet<unknown> = new Set([
  "OUTCOME_UNKNOWN",
  "ECONNRESET",
  "ECONNABORTED",
  "EPIPE",
  "ERR_STREAM_PREMATURE_CLOSE",
  "ERR_HTTP2_STREAM_ERROR",
  "UND_ERR_SOCKET",
]);

/** As in `AbortError`, `ETIMEDOUT`, `TOOL_TIMEOUT`, `PROTOCOL_CONNECTION_LOST` and `StripeConnectionError`. */
const LOST_NAME = /abort|time_?d?_?out|connection|deadline_?exceeded/i;

const LOST_WORDS: readonly RegExp[] = [
  /\btime(?:d|s)?[ -]?out\b|deadline[ _]exceeded|ETIMEDOUT/i,
  /socket (?:hang up|closed)|other side closed|^terminated$|broken pipe|ECONNRESET|EPIPE/i,
  /connection (?:was |has been )?(?:terminated|closed|lost|reset|dropped|aborted)|lost (?:the )?connection/i,
  /killed (?:by|with)|\bSIG(?:KILL|TERM)\b/,
  // A bare number may be an order's, so it counts only where it is called a status.
  /(?:\bHTTP(?:\/[\d.]+)?|\bstatus(?: ?code)?|\bresponse code|\bresponded(?: with)?|\breturned|\berror)\W{1,3}50[024]\b/i,
  /^50[024]\b|bad gateway|internal server error/i,
];

/** A server or gateway that fails like this may have acted first. */
const LOST_STATUSES: ReadonlySet<unknown> = new Set([500, 502, 504]);

/** How many errors to look at, among causes and aggregates. They can be circular. */
const MAX_ERRORS = 16;

/**
 * What an error says of the call that threw it. Only the tool can say that nothing happened, and only by the error
 * that it throws itself: a refusal further down may come from the mail that it sends after paying.
 */
export function failureOf(error: unknown): Failure {
  if ((error as { code?: unknown } | undefined)?.code === "TOOL_FAILED") return "refused";
  const errors = [error];
  for (const one of errors) {
    if (typeof one === "string" && tellsOfLoss(one)) return "lost";
    if (typeof one !== "object" || one === null) continue;
    if (isLoss(one)) return "lost";
    const { cause, errors: parts } = one as Partial<AggregateError>;
    errors.push(...[cause, ...(Array.isArray(parts) ? parts : [])].slice(0, MAX_ERRORS - errors.length));
  }
  return "unclear";
}

/** Whether an error's words tell of a time-out, a lost connection or a gateway's failure. */
export function tellsOfLoss(message: string): boolean {
  return LOST_WORDS.some((words) => words.test(message));
}

interface Thrown {
  readonly [field: string]: unknown;
  readonly response?: Thrown | null;
  readonly $metadata?: Thrown | null;
}

function isLoss(error: object): boolean {
  const { code, name, type, message, status, statusCode, response, $metadata, killed, signal } = error as Thrown;
  // Where fetch, axios, got, ky, Google's clients and AWS's put it.
  const statuses = [status, statusCode, code, response?.status, response?.statusCode, $metadata?.httpStatusCode];
  return (
    statuses.some((one) => LOST_STATUSES.has(typeof one === "string" ? Number(one) : one)) ||
    LOST_CODES.has(code) ||
    killed === true ||
    (typeof signal === "string" && signal.startsWith("SIG")) ||
    [code, name, type, error.constructor?.name].some((kind) => typeof kind === "string" && LOST_NAME.test(kind)) ||
    (typeof message === "string" && tellsOfLoss(message))
  );
}
