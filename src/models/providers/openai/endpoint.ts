import type { z } from "zod";
import { TroupeError } from "../../../../machines/error.ts";
import { validate } from "../../../base/validate.ts";
import type { Upstream } from "../common/provider-error.ts";
import { headerValue, httpURL, type OpenAISettings } from "./options.ts";
import { OPENAI, type Provider } from "./providers.ts";

/** Anything shorter is a placeholder such as "none", and hiding it would garble messages. */
const MIN_SECRET_CHARS = 8;

/** From GPT-5.4 on, Chat takes no tools while the model reasons. */
const NEEDS_RESPONSES = /^azure\/gpt-(5[.-]([4-9]|\d\d)\b|[6-9])/;

/** Where one model's requests go, and with what credentials. */
export interface ApiEndpoint extends Upstream {
  /** Without its query, so it is safe to show. */
  readonly baseURL: string;
  readonly api: "chat" | "responses";
  readonly query: Readonly<Record<string, string>>;
  /** By lower-case name. The key is among them. */
  readonly headers: Readonly<Record<string, string>>;
}

export function resolveEndpoint(modelId: string, provider: Provider, settings: OpenAISettings): ApiEndpoint {
  const { baseURLVariable, keyVariable } = provider;
  const { client } = settings;
  const address = client?.baseURL ?? settings.baseURL ?? readVariable(baseURLVariable, httpURL) ?? provider.baseURL;
  if (!address) throw new TroupeError("INVALID_OPTION", `Model "${modelId}" has no base URL. Set ${baseURLVariable}.`);
  const url = new URL(address);
  const isProvidersHost = provider.baseURL !== undefined && isWithin(url, new URL(provider.baseURL));
  // The environment's key belongs to the environment's server, or to the provider: never to one named in code.
  const usesEnvironment = !client && (settings.baseURL === undefined || isProvidersHost);
  const headers = headersFor(provider, settings, usesEnvironment);

  const hasKey = client !== undefined || ["authorization", "api-key", "x-api-key"].some((name) => name in headers);
  const keyAdvice =
    keyVariable && usesEnvironment && !settings.apiKey
      ? `Set ${keyVariable} to a valid key, or pass apiKey in the model's options.`
      : `Pass a valid apiKey in the ${client ? "client" : "model"}'s options.`;
  if (isProvidersHost && keyVariable && !hasKey) {
    throw new TroupeError("MISSING_API_KEY", `Model "${modelId}" has no API key. ${keyAdvice}`);
  }

  const baseURL = url.origin + url.pathname;
  const query = Object.fromEntries(url.searchParams);
  const secrets = [client?.apiKey ?? "", ...Object.values(headers), ...Object.values(query)]
    .flatMap((value) => value.split(" "))
    .filter((word) => word.length >= MIN_SECRET_CHARS);
  const redact = (text: string): string => secrets.reduce((rest, word) => rest.replaceAll(word, "[redacted]"), text);
  const fail: ApiEndpoint["fail"] = (code, what, options) =>
    new TroupeError(code, `Model "${modelId}" at ${baseURL} ${redact(what)}`, options);

  const prefersResponses = provider === OPENAI ? isProvidersHost : NEEDS_RESPONSES.test(modelId);
  const api = settings.api ?? (prefersResponses ? "responses" : "chat");
  // Encrypted reasoning is of use only to the model that wrote it.
  const opaqueKey = api === "chat" ? baseURL : `${baseURL} ${modelId}`;
  return { baseURL, api, opaqueKey, query, headers, keyAdvice, hasKey, fail, redact };
}

/** Regional hosts, such as eu.api.openai.com, are the provider's too. */
function isWithin(url: URL, provider: URL): boolean {
  return url.protocol === provider.protocol && `.${url.host}`.endsWith(`.${provider.host}`);
}

function headersFor(provider: Provider, settings: OpenAISettings, usesEnvironment: boolean): Record<string, string> {
  const read = (name: string | undefined): string | undefined =>
    usesEnvironment ? readVariable(name, headerValue) : undefined;
  const apiKey = settings.apiKey || read(provider.keyVariable);
  const headers: Record<string, string> = {};
  for (const [name, value] of Object.entries({
    authorization: apiKey && `Bearer ${apiKey}`,
    ...(provider === OPENAI && {
      "openai-organization": read("OPENAI_ORG_ID"),
      "openai-project": read("OPENAI_PROJECT_ID"),
    }),
    ...settings.headers,
  })) {
    if (value) headers[name.toLowerCase()] = value;
  }
  return headers;
}

function readVariable(name: string | undefined, schema: z.ZodType<string>): string | undefined {
  const value = name && process.env[name]?.trim();
  return value ? validate(schema, value, "INVALID_OPTION", `The environment variable ${name} is malformed`) : undefined;
}
