import type { Log } from "../../../actors/index.ts";
import { type ErrorInfo, isTroupeError, messageOf, toErrorInfo } from "../../../machines/error.ts";

export interface ErrorReply {
  readonly error: ErrorInfo;
}

/** What a caller is told of a failure. An unforeseen one may say anything, so its text stays in the log. */
export function toErrorReply(error: unknown, log: Log): ErrorReply {
  if (isTroupeError(error)) return { error: toErrorInfo(error) };
  log.error({ error: messageOf(error) }, "a request failed");
  return { error: { code: "TRANSPORT_FAILED", message: "The request failed in the server. See its log." } };
}

/** A run that failed has an `error` too, but every other reply has an `id`. */
export function isErrorReply(reply: object): reply is ErrorReply {
  return "error" in reply && !("id" in reply);
}
