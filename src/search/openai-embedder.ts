import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { isTroupeError } from "../../machines/error.ts";
import { resolveEndpoint } from "../models/openai/endpoint.ts";
import { type OpenAIOptions, readOptions } from "../models/openai/options.ts";
import { OPENAI } from "../models/providers.ts";
import { backoffMs, TRANSIENT } from "../models/recovery.ts";
import { count, durationMs } from "../shapes.ts";
import { validate } from "../validate.ts";
import type { Embedder } from "./embedder.ts";

export interface OpenAIEmbedderOptions extends Pick<OpenAIOptions, "baseURL" | "apiKey" | "headers" | "fetch"> {
  /** Asks for shorter vectors, of a model that can give them. */
  readonly dimensions?: number;
  /** How many texts go in one request. Default: 64. */
  readonly batchSize?: number;
  /** The longest that one request may take. Default: 1 minute. */
  readonly timeoutMs?: number;
  /** How often a request that fails for a passing reason is sent again. Default: 3. */
  readonly retries?: number;
  /** The wait before the first such retry. It doubles each time. Default: 500. */
  readonly retryDelayMs?: number;
}

const optionsSchema = z.strictObject({
  baseURL: z.string().optional(),
  apiKey: z.string().optional(),
  headers: z.custom<OpenAIOptions["headers"]>().optional(),
  fetch: z.custom<OpenAIOptions["fetch"]>().optional(),
  dimensions: count.optional(),
  batchSize: count.default(64),
  timeoutMs: durationMs.default(60_000),
  retries: z.int().nonnegative().default(3),
  retryDelayMs: durationMs.default(500),
});

/** The longest wait before a retry, whatever Retry-After asks for. */
const MAX_RETRY_DELAY_MS = 60_000;

const replySchema = z.object({
  data: z.array(z.object({ index: z.int().default(0), embedding: z.custom<number[]>(Array.isArray) })),
});

/** An embedding model of OpenAI's, or of any compatible server. Keys and base URLs are found as `openai()` finds them. */
export function openaiEmbedder(name: string, options: OpenAIEmbedderOptions = {}): Embedder {
  validate(z.string().min(1), name, "INVALID_DEFINITION", "openaiEmbedder() needs the name of a model first");
  const checked = validate(optionsSchema, options, "INVALID_DEFINITION", `Embedder "${name}"`);
  const { dimensions, batchSize, retries, retryDelayMs, ...connection } = checked;
  const id = `openai/${name}${dimensions ? `@${dimensions}` : ""}`;
  const settings = readOptions(id, connection as OpenAIOptions);

  async function request(input: readonly string[], signal: AbortSignal): Promise<number[][]> {
    const endpoint = resolveEndpoint(id, OPENAI, settings);
    const { Transport } = await import("../models/openai/transport.ts");
    let reply: z.output<typeof replySchema> | undefined;
    await new Transport("/embeddings", endpoint, settings).send({
      body: JSON.stringify({ model: name, input, dimensions }),
      stream: false,
      signal,
      onPayload(payload) {
        reply = replySchema.safeParse(payload).data;
        return true;
      },
    });
    if (reply?.data.length !== input.length) {
      throw endpoint.fail(
        "MODEL_BAD_RESPONSE",
        `did not send ${input.length} embeddings. Check the base URL and the model's name.`,
      );
    }
    return reply.data.sort((a, b) => a.index - b.index).map(({ embedding }) => embedding);
  }

  async function persist(input: readonly string[], signal: AbortSignal): Promise<number[][]> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await request(input, signal);
      } catch (error) {
        if (!isTroupeError(error) || !TRANSIENT.has(error.code) || attempt > retries) throw error;
        const delayMs = backoffMs(attempt, error.retryAfterMs, { retryDelayMs, maxRetryDelayMs: MAX_RETRY_DELAY_MS });
        await sleep(delayMs, undefined, { signal });
      }
    }
  }

  return {
    id,
    async embed(texts, { signal }) {
      const vectors: number[][] = [];
      for (let at = 0; at < texts.length; at += batchSize) {
        vectors.push(...(await persist(texts.slice(at, at + batchSize), signal)));
      }
      return vectors;
    },
  };
}
