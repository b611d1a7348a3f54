import { z } from "zod";
import { count } from "../base/shapes.ts";
import { validate } from "../base/validate.ts";
import { type ServiceOptions, serviceOf, serviceShape } from "../models/providers/openai/service.ts";
import type { Embedder } from "./embedder.ts";

export interface OpenAIEmbedderOptions extends ServiceOptions {
  /** Asks for shorter vectors, of a model that can give them. */
  readonly dimensions?: number;
  /** How many texts go in one request. Default: 64. */
  readonly batchSize?: number;
}

const optionsSchema = z.strictObject({ ...serviceShape, dimensions: count.optional(), batchSize: count.default(64) });

const replySchema = z.object({
  data: z.array(z.object({ index: z.int().default(0), embedding: z.custom<number[]>(Array.isArray) })),
});

/** An embedding model of OpenAI's, or of any compatible server. Keys and base URLs are found as `openai()` finds them. */
export function openaiEmbedder(name: string, options: OpenAIEmbedderOptions = {}): Embedder {
  validate(z.string().min(1), name, "INVALID_DEFINITION", "openaiEmbedder() needs the name of a model first");
  const checked = validate(optionsSchema, options, "INVALID_DEFINITION", `Embedder "${name}"`);
  const { dimensions, batchSize, ...connection } = checked;
  const id = `openai/${name}${dimensions ? `@${dimensions}` : ""}`;
  const post = serviceOf(id, "/embeddings", connection);

  function request(input: readonly string[], signal: AbortSignal): Promise<number[][]> {
    return post({ model: name, input, dimensions }, signal, (payload, refuse) => {
      const reply = replySchema.safeParse(payload).data;
      if (reply?.data.length !== input.length) {
        throw refuse(`did not send ${input.length} embeddings. Check the base URL and the model's name.`);
      }
      return reply.data.sort((a, b) => a.index - b.index).map(({ embedding }) => embedding);
    });
  }

  return {
    id,
    async embed(texts, { signal }) {
      const vectors: number[][] = [];
      for (let at = 0; at < texts.length; at += batchSize) {
        vectors.push(...(await request(texts.slice(at, at + batchSize), signal)));
      }
      return vectors;
    },
  };
}
