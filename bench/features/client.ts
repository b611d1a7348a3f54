import type { Runtime } from "../../dist/src/index.js";
import { serve } from "../../dist/src/interfaces/server/index.js";

export interface Client {
  /** Gives the whole reply. With a body it is a POST. */
  ask(path: string, body?: object): Promise<string>;
  close(): Promise<void>;
}

/** Serves the runtime on loopback. A request that fails is quick, and must not pass for fast, so it throws. */
export async function clientOf(runtime: Runtime): Promise<Client> {
  const server = await serve(runtime, { port: 0 });
  const accept = "application/json, text/event-stream";
  const headers = { authorization: `Bearer ${server.token}`, "content-type": "application/json", accept };
  return {
    async ask(path, body) {
      const method = body ? "POST" : "GET";
      const reply = await fetch(new URL(path, server.url), { headers, method, body: JSON.stringify(body) });
      const text = await reply.text();
      if (!reply.ok || /"FAILED"|"isError":true/.test(text)) throw new Error(`${path}: ${text.slice(0, 500)}`);
      return text;
    },
    close: () => server.close(),
  };
}
