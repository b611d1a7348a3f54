import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";

/** Carries messages to and from one server. */
export interface McpTransport extends Transport {
  /** Sentences on why the server stopped. They may quote its logs, so they are for the operator and not the model. */
  readonly exitReason?: string;
}

/** Resolves once the event loop has looked at its pipes and sockets. One immediate alone may come before that. */
export function pollOnce(): Promise<void> {
  return new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
}
