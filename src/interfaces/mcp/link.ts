import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { messageOf } from "../../../machines/error.ts";

/** The way to one server. */
export interface Link extends Transport {
  /** Sentences on why the server stopped. They may quote its logs, so they are for the operator and not the model. */
  readonly lastWords?: string;
}

/** The session was over before the request got to it, so the request can safely be sent on a new one. */
export class Disconnected extends Error {
  constructor(message = "the connection has ended") {
    super(message);
  }
}

/** The request never left, as when there is no token for it, or it was turned away. */
export class NotTaken extends Error {
  constructor(cause: unknown) {
    super(messageOf(cause), { cause });
  }
}

/** Resolves once the event loop has looked at its pipes and sockets. One immediate alone may come before that. */
export function pollOnce(): Promise<void> {
  return new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
}
