import type { z } from "zod";
import { TroupeError } from "../../../machines/error.ts";
import { validate } from "../../validate.ts";
import { headerValue, httpURL, type OpenAISettings } from "./options.ts";

const OPENAI_URL = "https://api.openai.com/v1";

/** Anything shorter is a placeholder such as "none", and hiding it would garble messages. */
const MIN_SECRET_CHARS = 8;

/** Where one model's requests go, and with what credentials. */
export interface Endpoint {
  /** Without its query, so it is safe to show. */
  readonly baseURL: string;
  readonly query: Readonly<Record<string, string>>;
  /** By lower-case name. The key is among them. */
  readonly headers: Readonly<Record<string, string>>;
  /** What to tell a user whose key is missing or refused. */
  readonly keyAdvice: string;
  readonly hasKey: boolean;
  /** Makes an error that names the model and its server, and holds no credentials. */
  fail(code: TroupeError["code"], what: string, options?: ConstructorParameters<typeof TroupeError>[2]): TroupeError;
  /** Providers quote the key that they refuse. */
  redact(text: string): string;
}

export function resolveEndpoint(modelId: string, settings: OpenAISettings): Endpoint {
  const url = new URL(settings.baseURL ?? readVariable("OPENAI_BASE_URL", httpURL) ?? OPENAI_URL);
  const isOpenAI = url.protocol === "https:" && /(^|\.)api\.openai\.com$/.test(url.hostname);
  // The environment's key belongs to the environment's server, or to OpenAI: never to one named in code.
  const usesEnvironment = settings.baseURL === undefined || isOpenAI;
  const fromEnvironment = (name: string): string | undefined =>
    usesEnvironment ? readVariable(name, headerValue) : undefined;

  const apiKey = settings.apiKey || fromEnvironment("OPENAI_API_KEY");
  const headers: Record<string, string> = {};
  for (const [name, value] of Object.entries({
    authorization: apiKey && `Bearer ${apiKey}`,
    "openai-organization": fromEnvironment("OPENAI_ORG_ID"),
    "openai-project": fromEnvironment("OPENAI_PROJECT_ID"),
    ...settings.headers,
  })) {
    if (value) headers[name.toLowerCase()] = value;
  }

  const hasKey = ["authorization", "api-key", "x-api-key"].some((name) => name in headers);
  const keyAdvice =
    usesEnvironment && !settings.apiKey
      ? "Set OPENAI_API_KEY to a valid key, or pass apiKey to openai()."
      : "Pass a valid apiKey to openai().";
  if (isOpenAI && !hasKey) throw new TroupeError("MISSING_API_KEY", `Model "${modelId}" has no API key. ${keyAdvice}`);

  const baseURL = url.origin + url.pathname;
  const query = Object.fromEntries(url.searchParams);
  const secrets = [...Object.values(headers), ...Object.values(query)]
    .flatMap((value) => value.split(" "))
    .filter((word) => word.length >= MIN_SECRET_CHARS);
  const redact = (text: string): string => secrets.reduce((rest, word) => rest.replaceAll(word, "[redacted]"), text);
  const fail: Endpoint["fail"] = (code, what, options) =>
    new TroupeError(code, `Model "${modelId}" at ${baseURL} ${redact(what)}`, options);

  return { baseURL, query, headers, keyAdvice, hasKey, fail, redact };
}

function readVariable(name: string, schema: z.ZodType<string>): string | undefined {
  const value = process.env[name]?.trim();
  return value ? validate(schema, value, "INVALID_OPTION", `The environment variable ${name} is malformed`) : undefined;
}
