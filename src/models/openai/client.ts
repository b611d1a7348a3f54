import { APIError, type ClientOptions, OpenAI } from "openai";
import type { Endpoint } from "./endpoint.ts";
import { lightFetch } from "./light-fetch.ts";
import type { OpenAISettings } from "./options.ts";

/** The openai client, made to send only what the endpoint says, once. */
export class Client extends OpenAI {
  constructor({ baseURL, query, headers }: Endpoint, { fetch = lightFetch, timeoutMs }: OpenAISettings) {
    super({
      baseURL,
      defaultQuery: query,
      fetch: fetch as ClientOptions["fetch"],
      // The client insists on a key. The endpoint's headers replace it, or remove it.
      apiKey: "unused",
      adminAPIKey: null,
      organization: null,
      project: null,
      maxRetries: 0,
      timeout: Math.ceil(timeoutMs),
      logLevel: "off",
    });
    // Set here because the constructor mixes in OPENAI_CUSTOM_HEADERS, which may hold another server's secrets.
    this._options.defaultHeaders = { authorization: null, ...headers };
  }

  /** The client keeps only the body's `error` field, and several providers put their message elsewhere. */
  protected override makeStatusError(
    status: number,
    body: object,
    text: string | undefined,
    headers: Headers,
  ): APIError {
    return new APIError(status, (body ?? text) as object, text, headers);
  }
}
