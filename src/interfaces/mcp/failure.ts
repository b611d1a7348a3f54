// Tells a request that surely had no effect, and is safe to send again, from one whose outcome is unknown.

import { StreamableHTTPError } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ErrorCode, McpError } from "@modelcontextprotocol/sdk/types.js";
import { messageOf } from "../../../machines/error.ts";

/** The session was over before the request got to it, so the request can safely be sent on a new one. */
export class Disconnected extends Error {
  constructor(message = "the connection has ended") {
    super(message);
  }
}

/** The request never left, as when there is no token for it, or it was turned away. */
export class NotAccepted extends Error {
  constructor(cause: unknown) {
    super(messageOf(cause), { cause });
  }
}

/** The server turned the request away. Any other protocol error may have come half-way through the work. */
const REFUSALS: ReadonlySet<unknown> = new Set([
  ErrorCode.ParseError,
  ErrorCode.InvalidRequest,
  ErrorCode.MethodNotFound,
  ErrorCode.InvalidParams,
  ErrorCode.UrlElicitationRequired,
]);

/** The SDK's server uses InvalidParams for this too, after the tool has run. */
const BAD_RESULT = "Invalid tools/call result";

/** No connection was made, so nothing was sent. */
const UNREACHED = /^(?:ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|ERR_TLS_CERT_\w+|CERT_\w+)$/;

/** An error page can be long, and its start says enough. */
const MAX_REASON_CHARS = 1000;

/** Whether a request that ended in this error is known to have had no effect. When in doubt it says no. */
export function surelyDidNotRun(error: unknown): boolean {
  if (error instanceof Disconnected || error instanceof NotAccepted) return true;
  if (error instanceof McpError) return REFUSALS.has(error.code) && !error.message.includes(BAD_RESULT);
  if (error instanceof StreamableHTTPError) return Math.floor((error.code ?? 0) / 100) === 4;
  return error instanceof TypeError && UNREACHED.test((error.cause as NodeJS.ErrnoException | undefined)?.code ?? "");
}

/** With what the SDK and fetch leave out of their messages: the status, and the cause. */
export function reasonOf(error: unknown): string {
  const status = error instanceof StreamableHTTPError ? `HTTP ${error.code}: ` : "";
  const cause = error instanceof TypeError && error.cause ? `: ${messageOf(error.cause)}` : "";
  return `${status}${messageOf(error)}${cause}`.slice(0, MAX_REASON_CHARS).toWellFormed();
}
