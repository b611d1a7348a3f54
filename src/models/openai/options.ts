import { z } from "zod";
import { TroupeError } from "../../../machines/error.ts";
import { count, durationMs, fn } from "../../shapes.ts";
import { describeIssues } from "../../validate.ts";

export interface OpenAIOptions {
  /** Any server that speaks the protocol. Default: `OPENAI_BASE_URL`, or OpenAI itself. */
  readonly baseURL?: string;
  /** Default: `OPENAI_API_KEY`, unless `baseURL` names a server that is not OpenAI's. */
  readonly apiKey?: string;
  readonly api?: "chat";
  /** Forces streaming on or off on the wire. Default: on while someone reads the run's text. */
  readonly stream?: boolean;
  /** Sent with every request, and kept out of errors as the key is. */
  readonly headers?: Readonly<Record<string, string>>;
  /** Replaces the built-in HTTP client, for a proxy or mutual TLS. It must honour `init.signal`. */
  readonly fetch?: (url: string, init: RequestInit) => Promise<Response>;

  /** The longest that one request may take, to the end of its reply. Default: 10 minutes. */
  readonly timeoutMs?: number;
  /** The longest that a stream may stay silent. Default: 5 minutes, since models reason in silence. */
  readonly idleTimeoutMs?: number;
  /** The largest reply that is read, as it is on the wire. Default: 128 MiB. */
  readonly maxResponseBytes?: number;

  // These are sent only when set, because many models refuse some of them.
  readonly temperature?: number;
  readonly topP?: number;
  /** Counts reasoning too. Sent as `max_completion_tokens`. */
  readonly maxOutputTokens?: number;
  readonly reasoningEffort?: string;
  readonly frequencyPenalty?: number;
  readonly presencePenalty?: number;
  readonly seed?: number;
  readonly stop?: string | readonly string[];
  readonly parallelToolCalls?: boolean;
  /** More fields for the request's body, under the provider's own names. */
  readonly extraBody?: Readonly<Record<string, unknown>>;
}

/** Fields of the body that the run decides. */
const RESERVED_FIELDS = ["model", "messages", "tools", "stream", "n"];

/** Checked here because the error that `Headers` throws would quote the value. */
export const headerValue = z
  .string()
  .trim()
  .regex(/^[\t\x20-\x7e]*$/, "must be printable ASCII on one line");

export const httpURL = z.string().refine((text) => {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  return url !== undefined && /^https?:$/.test(url.protocol) && !url.username && !url.password;
}, "must be an http or https URL with no user name or password");

const schema = z.strictObject({
  baseURL: httpURL.optional(),
  apiKey: headerValue.optional(),
  api: z.literal("chat").optional(),
  stream: z.boolean().optional(),
  headers: z.record(z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/), headerValue).default({}),
  fetch: fn.optional(),
  timeoutMs: durationMs.default(600_000),
  idleTimeoutMs: durationMs.default(300_000),
  maxResponseBytes: count.default(128 * 2 ** 20),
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
});

export type OpenAISettings = z.output<typeof schema>;

export function readOptions(name: string, options: OpenAIOptions): OpenAISettings {
  if (typeof name !== "string" || name.trim() === "") {
    throw new TroupeError("INVALID_DEFINITION", 'openai() needs the name of a model first, as in openai("gpt-5").');
  }
  const { data, error } = schema.safeParse(options);
  if (data) return data;
  const hint = error.issues.some(({ code }) => code === "unrecognized_keys")
    ? ` The options are ${Object.keys(schema.shape).join(", ")}. A provider's own fields go in extraBody.`
    : "";
  throw new TroupeError("INVALID_DEFINITION", `openai("${name}"): ${describeIssues(error.issues)}.${hint}`);
}
