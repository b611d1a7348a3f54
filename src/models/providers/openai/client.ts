import { OpenAI } from "openai/client";
import { APIError } from "openai/core/error";
import type { ApiEndpoint } from "./endpoint.ts";
import { type LightFetch, type LightRequest, lightFetchOf } from "./light-fetch.ts";
import type { OpenAIOptions } from "./options.ts";

type Built = Awaited<ReturnType<OpenAI["buildRequest"]>>;

/**
 * The openai package's client, for requests that all go to one path with the same headers. Working those out for
 * each request would cost more than the rest of a model call.
 */
export class Client extends OpenAI {
  readonly #ownFetch: OpenAIOptions["fetch"];
  #lightFetch: LightFetch | undefined;
  #first: Built | undefined;

  constructor({ baseURL, query, headers }: ApiEndpoint, fetch: OpenAIOptions["fetch"]) {
    // The endpoint has settled which credentials this server may see, so the client takes none from the environment.
    const credentials = { apiKey: "unused", adminAPIKey: null, organization: null, project: null };
    super({ baseURL, defaultQuery: query, logLevel: "off", ...credentials });
    this._options.defaultHeaders = {
      authorization: null,
      "content-type": "application/json",
      ...(!fetch && { "accept-encoding": "gzip" }),
      ...headers,
    };
    this.#ownFetch = fetch;
  }

  override async buildRequest({ path, body, signal }: Parameters<OpenAI["buildRequest"]>[0]): Promise<Built> {
    if (!this.#first) {
      const { req, ...rest } = await super.buildRequest({ method: "post", path });
      this.#first = { ...rest, req: { headers: Object.fromEntries(req.headers) as never } };
    }
    const { req, url, timeout } = this.#first;
    // The headers are copied, since a user's `fetch` may add to them.
    return { url, timeout, req: { method: "POST", headers: { ...req.headers }, body, signal } as Built["req"] };
  }

  /** The request's own signal keeps the time limits, and to the end of the reply rather than to its headers. */
  override fetchWithTimeout(url: string, request: RequestInit): Promise<Response> {
    if (this.#ownFetch) return this.#ownFetch(url, request);
    this.#lightFetch ??= lightFetchOf(url);
    return this.#lightFetch(request as LightRequest) as Promise<never>;
  }

  /** Keeps the whole body: only OpenAI is sure to put the reason under `error`. */
  protected override makeStatusError(
    status: number,
    body: object,
    text: string | undefined,
    headers: Headers,
  ): APIError {
    return new APIError(status, body ?? text, text, headers);
  }
}
