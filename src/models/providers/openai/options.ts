import { z } from "zod";
import { MAX_STORED_BYTES } from "../../../../actors/index.ts";
import { TroupeError } from "../../../../machines/error.ts";
import { count, durationMs, fn, having, headerName } from "../../../base/shapes.ts";
import { describeIssues, withoutUndefined } from "../../../base/validate.ts";

/** An `OpenAI` or `AzureOpenAI` client, of any recent version of the openai package. */
export interface OpenAIClient {
  readonly baseURL: string;
  readonly apiKey: string | null;
  post(path: string, options: never): { asResponse(): Promise<Response> };
}

export interface OpenAIOptions {
  /** Sends the requests, to its own address and with its own credentials. Its retries are not used. */
  readonly client?: OpenAIClient;
  /** Any server that speaks the protocol. Default: `OPENAI_BASE_URL`, or OpenAI itself. */
  readonly baseURL?: string;
  /** Default: `OPENAI_API_KEY`, unless `baseURL` names a server that is not OpenAI's. */
  readonly apiKey?: string;
  /** Default: `"responses"` for OpenAI itself and for a server that asks for it, and otherwise `"chat"`. */
  readonly api?: "chat" | "responses";
  /** Forces streaming on or off on the wire. Default: on while someone reads the run's text, and with a `client`. */
  readonly stream?: boolean;
  /** Sent with every request, and kept out of errors as the key is. */
  readonly headers?: Readonly<Record<string, string>>;
  /** Replaces the built-in HTTP client, as for mutual TLS. It must honour `init.signal`. */
  readonly fetch?: (url: string, init: RequestInit) => Promise<Response>;

  /** The longest that one request may take, to the end of its reply. Default: 10 minutes. */
  readonly timeoutMs?: number;
  /** The longest that a stream may stay silent. Default: 5 minutes, since models reason in silence. */
  readonly idleTimeoutMs?: number;
  /** The largest reply that is read, as it is on the wire. Default: 128 MiB, or a sixth of the heap if that is less. */
  readonly maxResponseBytes?: number;

  // These are sent only when set, because many models refuse some of them.
  readonly temperature?: number;
  readonly topP?: number;
  /** Counts reasoning too. */
  readonly maxOutputTokens?: number;
  readonly reasoningEffort?: string;
  readonly frequencyPenalty?: number;
  readonly presencePenalty?: number;
  readonly seed?: number;
  readonly stop?: string | readonly string[];
  readonly parallelToolCalls?: boolean;
  /** More fields for the request's body, under the provider's own names. */
  readonly extraBody?: Readonly<Record<string, unknown>>;

  // What servers differ in. The table of providers sets these.
  /** Whether the server can hold an answer to a JSON Schema. Default: true. */
  readonly strictOutput?: boolean;
  /** Chat's name for `maxOutputTokens`. Default: `"max_completion_tokens"`. */
  readonly maxTokensField?: "max_completion_tokens" | "max_tokens";
  /** Chat's name for `seed`. Default: `"seed"`. */
  readonly seedField?: "seed" | "random_seed";
  /**
   * Whether Chat sends a turn's reasoning back with its tool calls, if this server made it. With `"always"`, every
   * other assistant message has a blank `reasoning_content`. Default: true.
   */
  readonly echoReasoning?: boolean | "always";
  /** Makes Chat mark tool calls that have no signature of Gemini's as another model's. Default: false. */
  readonly thoughtSignatures?: boolean;
  /** Makes Chat put an assistant message between a tool's result and a user's message. Default: false. */
  readonly strictRoles?: boolean;
  /** Makes Chat send tool call ids of nine letters and digits. Default: false. */
  readonly shortCallIds?: boolean;
  /**
   * False makes Chat refuse attachments other than images, for a server that would ignore them. With `"as_images"`
   * it sends them in `image_url` parts. Default: true.
   */
  readonly acceptsFiles?: boolean | "as_images";
}

/** Fields of the body that the run decides. */
const RESERVED_FIELDS = ["model", "messages", "input", "tools", "stream", "n"];

const SET_BY_CLIENT = ["baseURL", "apiKey", "fetch"] as const;

const CHAT_ONLY = ["frequencyPenalty", "presencePenalty", "seed", "stop"] as const;

/** Checked here because the error that `Headers` throws would quote the value. */
export const headerValue = z
  .string()
  .trim()
  .regex(/^[\t\x20-\x7e]*$/, "must be printable ASCII on one line");

export const httpURL = z.string().refine((text) => {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  return url !== undefined && /^https?:$/.test(url.protocol) && !url.username && !url.password;
}, "must be an http or https URL with no user name or password");

export const optionsSchema = z.strictObject({
  client: having<OpenAIClient>("post", "must be an OpenAI or AzureOpenAI client").optional(),
  baseURL: httpURL.optional(),
  apiKey: headerValue.optional(),
  api: z.enum(["chat", "responses"]).optional(),
  stream: z.boolean().optional(),
  headers: z.record(headerName, headerValue).default({}),
  fetch: fn.optional(),
  timeoutMs: durationMs.default(600_000),
  idleTimeoutMs: durationMs.default(300_000),
  maxResponseBytes: count.default(Math.min(128 * 2 ** 20, MAX_STORED_BYTES)),
  temperature: z.number().optional(),
  topP: z.number().optional(),
  maxOutputTokens: count.optional(),
  reasoningEffort: z.string().optional(),
  frequencyPenalty: z.number().optional(),
  presencePenalty: z.number().optional(),
  seed: z.int().optional(),
  stop: z.union([z.string(), z.array(z.string())]).optional(),
  parallelToolCalls: z.boolean().optional(),
  extraBody: z
    .record(z.string(), z.json().optional())
    .refine((body) => !RESERVED_FIELDS.some((field) => field in body), `cannot set ${RESERVED_FIELDS.join(", ")}`)
    .optional(),
  strictOutput: z.boolean().default(true),
  maxTokensField: z.enum(["max_completion_tokens", "max_tokens"]).default("max_completion_tokens"),
  seedField: z.enum(["seed", "random_seed"]).default("seed"),
  echoReasoning: z.literal([true, false, "always"]).default(true),
  thoughtSignatures: z.boolean().default(false),
  strictRoles: z.boolean().default(false),
  shortCallIds: z.boolean().default(false),
  acceptsFiles: z.literal([true, false, "as_images"]).default(true),
});

export type OpenAISettings = z.output<typeof optionsSchema>;

export function readOptions(modelId: string, options: OpenAIOptions, defaults?: OpenAIOptions): OpenAISettings {
  const refuse = (why: string): TroupeError => new TroupeError("INVALID_DEFINITION", `Model "${modelId}": ${why}`);
  const { data, error } = optionsSchema.safeParse(defaults ? withDefaults(options, defaults) : options);
  if (error) {
    const hint = error.issues.some(({ code }) => code === "unrecognized_keys")
      ? ` The options are ${Object.keys(optionsSchema.shape).join(", ")}. A provider's own fields go in extraBody.`
      : "";
    throw refuse(`${describeIssues(error.issues)}.${hint}`);
  }
  const clash = data.client && SET_BY_CLIENT.find((name) => data[name] !== undefined);
  if (clash) throw refuse(`${clash} cannot be used with client. Give it to the client instead.`);
  const chatOnly = CHAT_ONLY.find((name) => data[name] !== undefined);
  if (!chatOnly) return data;
  if (data.api === "responses") throw refuse(`the Responses API has no ${chatOnly}. Remove it, or use api: "chat".`);
  return { ...data, api: "chat" };
}

function withDefaults(options: OpenAIOptions, defaults: OpenAIOptions): OpenAIOptions {
  return {
    ...defaults,
    ...withoutUndefined(options),
    headers: { ...defaults.headers, ...options.headers },
    extraBody: { ...defaults.extraBody, ...options.extraBody },
  };
}
