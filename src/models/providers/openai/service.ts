import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { isTroupeError } from "../../../../machines/error.ts";
import { durationMs } from "../../../base/shapes.ts";
import { retryWaitMs, TRANSIENT } from "../../recovery.ts";
import { type ApiEndpoint, resolveEndpoint } from "./endpoint.ts";
import { type OpenAIOptions, readOptions } from "./options.ts";
import { OPENAI } from "./providers.ts";
import type { HttpTransport } from "./transport.ts";

/** How to reach an endpoint that answers in one piece, such as embeddings or moderation. */
export interface ServiceOptions extends Pick<OpenAIOptions, "client" | "baseURL" | "apiKey" | "headers" | "fetch"> {
  /** The longest that one request may take. Default: 1 minute. */
  readonly timeoutMs?: number;
  /** How often a request is sent again after a transient failure. Default: 3. */
  readonly retries?: number;
  /** The wait before the first such retry. It doubles each time. Default: 500. */
  readonly retryDelayMs?: number;
}

export const serviceShape = {
  client: z.custom<OpenAIOptions["client"]>().optional(),
  baseURL: z.string().optional(),
  apiKey: z.string().optional(),
  headers: z.custom<OpenAIOptions["headers"]>().optional(),
  fetch: z.custom<OpenAIOptions["fetch"]>().optional(),
  timeoutMs: durationMs.default(60_000),
  retries: z.int().nonnegative().default(3),
  retryDelayMs: durationMs.default(500),
};

/** The longest wait before a retry, whatever Retry-After asks for. */
const MAX_RETRY_DELAY_MS = 60_000;

/** `refuse` makes the error for a reply that will not do. */
type Read<Value> = (payload: unknown, refuse: (fault: string) => Error) => Value;

type Post = <Value>(body: object, signal: AbortSignal, read: Read<Value>) => Promise<Value>;

export function serviceOf(id: string, path: string, options: z.output<z.ZodObject<typeof serviceShape>>): Post {
  const { retries, retryDelayMs, ...connection } = options;
  const settings = readOptions(id, connection as OpenAIOptions);

  let endpoint: ApiEndpoint | undefined;
  let transport: HttpTransport | undefined;

  const postOnce: Post = async (body, signal, read) => {
    endpoint ??= resolveEndpoint(id, OPENAI, settings);
    const { fail } = endpoint;
    transport ??= new (await import("./transport.ts")).HttpTransport(path, endpoint, settings);
    let reply: unknown;
    await transport.send({
      body: JSON.stringify(body),
      stream: false,
      signal,
      onPayload(payload) {
        reply = payload;
        return true;
      },
    });
    return read(reply, (fault) => fail("MODEL_BAD_RESPONSE", fault));
  };

  return async (body, signal, read) => {
    for (let attempt = 1; ; attempt++) {
      try {
        return await postOnce(body, signal, read);
      } catch (error) {
        if (!isTroupeError(error) || !TRANSIENT.has(error.code) || attempt > retries) throw error;
        const delayMs = retryWaitMs(attempt, error.retryAfterMs, { retryDelayMs, maxRetryDelayMs: MAX_RETRY_DELAY_MS });
        await sleep(delayMs, undefined, { signal });
      }
    }
  };
}
