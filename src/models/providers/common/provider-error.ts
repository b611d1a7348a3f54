import { z } from "zod";
import type { ErrorCode, TroupeError } from "../../../../machines/error.ts";

/** Who answers a model's requests: as much as it takes to read a reply, and to say what was wrong with it. */
export interface Upstream {
  /** Stored as `Opaque.provider`, so that opaque fields go back only to where they came from. */
  readonly opaqueKey: string;
  /** What to tell a user whose key is missing or refused. */
  readonly keyAdvice: string;
  readonly hasKey: boolean;
  /** Makes an error that names the model and its server, and holds no credentials. */
  fail(code: TroupeError["code"], what: string, options?: ConstructorParameters<typeof TroupeError>[2]): TroupeError;
  /** Providers quote the key that they refuse. */
  redact(text: string): string;
}

/** How much of a provider's message is kept. A gateway may answer with a whole web page. */
const MAX_MESSAGE_CHARS = 2000;

const label = z.union([z.string(), z.number()]).optional().catch(undefined);
const fields = z.object({
  message: z.string().optional().catch(undefined),
  code: label,
  type: label,
  status_code: label,
  // OpenRouter's message is only "Provider returned error": the reason is here.
  metadata: z.object({ raw: z.string() }).optional().catch(undefined),
  // Gemini says here, and in no header, how long to wait.
  details: z
    .array(z.object({ retryDelay: z.string().optional() }))
    .optional()
    .catch(undefined),
});
const content = z.union([z.string().transform((message): z.output<typeof fields> => ({ message })), fields]);
const wrapped = z.object({ error: content }).transform(({ error }) => error);
const errorBody = z.union([wrapped, z.tuple([wrapped]).transform(([first]) => first), content]).catch({});

/** Classifies an error that a provider sent, whether under an HTTP error status or inside a success. */
export function providerError(
  upstream: Upstream,
  body: unknown,
  httpStatus?: number,
  headers?: Pick<Headers, "get">,
): TroupeError {
  const { message, code, type, status_code, metadata, details } = errorBody.parse(body);
  const said = [message ?? JSON.stringify(body), metadata?.raw].filter(Boolean).join(": ");
  const status = httpStatus ?? [status_code, code].map(Number).find((value) => value >= 400 && value < 600);
  const [errorCode, advice] = classify(upstream, status, `${code} ${type}`, said);
  // Redacted before it is cut, or half of a key could be left.
  const quote = upstream.redact(said).slice(0, MAX_MESSAGE_CHARS).trim() || "no message";
  return upstream.fail(errorCode, `answered with ${status ? `error ${status}` : "an error"}: "${quote}". ${advice}`, {
    retryAfterMs: readRetryAfterMs(headers, details?.find(({ retryDelay }) => retryDelay)?.retryDelay),
  });
}

export function badResponse(upstream: Upstream, what: string): TroupeError {
  return upstream.fail("MODEL_BAD_RESPONSE", `sent ${what}. Check the base URL, or try again.`);
}

export function unfinished(upstream: Upstream, why?: string): TroupeError {
  return upstream.fail(
    "MODEL_UNAVAILABLE",
    `did not finish its reply: ${why || "the stream closed early"}. Try again.`,
  );
}

// What providers say where neither the status nor a code tells.
const NO_CREDIT = /credit balance is too low|used all available credits|reached your specified .*usage limits/i;
const TOO_LONG =
  /maximum (context|prompt) length|context window|(prompt|input) (is )?too long|input token count .*exceeds|reduce the length of the messages|exceeds? (the available )?context (size|limit)/i;
const WRONG_KEY = /API key (not valid|expired)|(incorrect|invalid|pass a valid) API key/i;
const NO_SUCH_MODEL =
  /\bmodels?\b\S*( \S+)? (is |was )?(not found|does not exist|not exist)|no such model|(invalid|unknown) model\b|not a valid model|supported API model names|^model: \S+$/i;

/** Order matters: a spent quota is also a 429, and an overflow also a 400. */
function classify(upstream: Upstream, status: number | undefined, labels: string, said: string): [ErrorCode, string] {
  if (status === 402 || /insufficient_quota|billing/.test(labels) || NO_CREDIT.test(said)) {
    return ["MODEL_QUOTA", "Add credit to the account, or raise its limit."];
  }
  if (status === 413 || /context_length_exceeded|exceed_context_size/.test(labels) || TOO_LONG.test(said)) {
    return ["MODEL_CONTEXT_OVERFLOW", "Send less, or use a model with a larger context."];
  }
  if (status === 429 || /rate_?limit/i.test(labels)) return ["MODEL_RATE_LIMIT", "Wait, then try again."];
  if (
    /model_not_found|model_decommissioned|invalid_model|DeploymentNotFound/.test(labels) ||
    NO_SUCH_MODEL.test(said)
  ) {
    return [
      "MODEL_BAD_REQUEST",
      "The provider does not know this model: it may be misspelt, retired, or closed to this key. Name one from its current list.",
    ];
  }
  if (
    status === 401 ||
    status === 403 ||
    /invalid_api_key|authentication|permission/.test(labels) ||
    WRONG_KEY.test(said)
  ) {
    return [status === 401 && !upstream.hasKey ? "MISSING_API_KEY" : "MODEL_AUTH", upstream.keyAdvice];
  }
  // Groq refuses its own model's malformed call. The request was sound.
  if (/tool_use_failed/.test(labels)) return ["MODEL_BAD_RESPONSE", "Try again."];
  if (/content_filter|content_policy|invalid_prompt|(bio|cyber)_policy/.test(labels))
    return ["MODEL_REFUSED", "Change the input."];
  if (status === 408 || status === 504) return ["MODEL_TIMEOUT", "Try again."];
  if (status === undefined ? !/invalid_|unsupported_|image|residency/.test(labels) : status === 409 || status >= 500) {
    return ["MODEL_UNAVAILABLE", "Try again later."];
  }
  if (status !== undefined && status < 400) {
    return ["MODEL_BAD_REQUEST", "Redirects are not followed: set the base URL to the final address."];
  }
  return ["MODEL_BAD_REQUEST", "Check the base URL, and the model's name and settings."];
}

function readRetryAfterMs(headers: Pick<Headers, "get"> | undefined, delay = ""): number | undefined {
  const after = headers?.get("retry-after") ?? delay;
  const waitMs = [
    Number.parseFloat(headers?.get("retry-after-ms") ?? ""),
    Number.parseFloat(after) * 1000,
    Date.parse(after) - Date.now(),
  ].find(Number.isFinite);
  return waitMs === undefined ? undefined : Math.max(0, waitMs);
}
