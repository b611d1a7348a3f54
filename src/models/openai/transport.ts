import { stringify } from "node:querystring";
import { StringDecoder } from "node:string_decoder";
import { inspect } from "node:util";
import { createParser } from "eventsource-parser";
import { isTroupeError, messageOf, type TroupeError } from "../../../machines/error.ts";
import { Attempt } from "../attempt.ts";
import type { Endpoint } from "./endpoint.ts";
import { type LightFetch, type LightRequest, type LightResponse, lightFetchOf } from "./light-fetch.ts";
import type { OpenAISettings } from "./options.ts";
import { providerError } from "./provider-error.ts";
import { isJSON } from "./tool-call-joiner.ts";

/** How long a server has to end its response after its last event. Waiting for that lets the connection be reused. */
const CLOSE_GRACE_MS = 250;

/** How much of an unreadable reply an error quotes. */
const MAX_QUOTED_CHARS = 200;

/** How much of an error's body is read. */
const MAX_ERROR_CHARS = 64 * 1024;

const HEADERS = { accept: "application/json", "content-type": "application/json", "user-agent": "troupe" };

export interface Exchange {
  /** JSON. */
  readonly body: string;
  readonly stream: boolean;
  readonly signal: AbortSignal;
  /** Takes each event of a stream, or the whole of a plain reply. It gives true for a last event, or throws. */
  onPayload(payload: unknown, isEvent: boolean): boolean | undefined;
}

/**
 * Carries requests and their replies within the model's limits. It knows nothing of what they mean.
 * The openai package's client is not used: it is slow to load, and works out the URL and headers anew for each request.
 */
export class Transport {
  readonly #fetch: LightFetch;
  readonly #headers: Readonly<Record<string, string>>;
  readonly #endpoint: Endpoint;
  readonly #settings: OpenAISettings;

  constructor(path: string, endpoint: Endpoint, settings: OpenAISettings) {
    const query = stringify(endpoint.query);
    const url = `${endpoint.baseURL.replace(/\/$/, "")}${path}${query && `?${query}`}`;
    const fetch = settings.fetch as ((url: string, request: LightRequest) => Promise<LightResponse>) | undefined;
    this.#fetch = fetch ? (request) => fetch(url, request) : lightFetchOf(url);
    this.#headers = { ...HEADERS, ...endpoint.headers };
    this.#endpoint = endpoint;
    this.#settings = settings;
  }

  /** Resolves to whether the reply is known to be whole: a stream can close cleanly at any point. */
  async send({ body, stream, signal, onPayload }: Exchange): Promise<boolean> {
    const attempt = new Attempt(signal, this.#settings, stream, this.#endpoint.fail);

    try {
      const response = await this.#post(body, attempt.signal);
      const text = this.#readText(response, attempt);
      if (response.status >= 300) throw await this.#refusal(response, text);
      // Some servers answer a request for a stream with plain JSON, above all when it is an error.
      if (stream && !/json|html/.test(response.headers.get("content-type") ?? "")) {
        return await this.#readEvents(text, attempt, onPayload);
      }
      let whole = "";
      for await (const piece of text) whole += piece;
      onPayload(this.#parse(whole), false);
      return true;
    } catch (error) {
      throw attempt.signal.aborted ? attempt.signal.reason : error;
    } finally {
      attempt.end();
    }
  }

  async #post(body: string, signal: AbortSignal): Promise<LightResponse> {
    try {
      // A copy, since a user's `fetch` may add to the headers.
      return await this.#fetch({ method: "POST", headers: { ...this.#headers }, body, signal });
    } catch (error) {
      throw this.#connectionError("could not be reached", error);
    }
  }

  async *#readText({ body }: LightResponse, attempt: Attempt): AsyncGenerator<string> {
    const { maxResponseBytes } = this.#settings;
    const decoder = new StringDecoder();
    let bytes = 0;
    try {
      for await (const chunk of body ?? []) {
        attempt.heard();
        bytes += chunk.length;
        if (bytes > maxResponseBytes) {
          const what = `sent more than ${maxResponseBytes} bytes. Set its maxOutputTokens, or raise maxResponseBytes.`;
          throw this.#endpoint.fail("MODEL_BAD_RESPONSE", what);
        }
        yield decoder.write(chunk);
      }
    } catch (error) {
      throw isTroupeError(error) ? error : this.#connectionError("broke off its reply", error);
    }
  }

  async #readEvents(
    text: AsyncIterable<string>,
    attempt: AbortController,
    onPayload: Exchange["onPayload"],
  ): Promise<boolean> {
    let grace: NodeJS.Timeout | undefined;
    const parser = createParser({
      onEvent: ({ event, data }) => {
        attempt.signal.throwIfAborted();
        if (grace || data === "") return;
        if (event === "error") throw providerError(this.#endpoint, this.#parse(data));
        const isLast = data.startsWith("[DONE]") || onPayload(this.#parse(data), true);
        if (isLast) grace = setTimeout(() => attempt.abort(), CLOSE_GRACE_MS);
      },
    });
    try {
      for await (const piece of text) parser.feed(piece);
    } catch (error) {
      // After its last event the reply is whole, whatever becomes of the connection.
      if (!grace) throw error;
    } finally {
      clearTimeout(grace);
    }
    return grace !== undefined;
  }

  #parse(json: string): unknown {
    let payload: { error?: unknown; type?: unknown } | null;
    try {
      payload = JSON.parse(json);
    } catch {
      const quote = JSON.stringify(this.#endpoint.redact(json).slice(0, MAX_QUOTED_CHARS));
      throw this.#endpoint.fail("MODEL_BAD_RESPONSE", `sent ${quote}, which is not JSON. Check the base URL.`);
    }
    if (payload?.error || payload?.type === "error") throw providerError(this.#endpoint, payload);
    return payload;
  }

  async #refusal({ status, headers }: LightResponse, text: AsyncIterable<string>): Promise<TroupeError> {
    let said = "";
    try {
      for await (const piece of text) {
        said += piece;
        if (said.length > MAX_ERROR_CHARS) break;
      }
    } catch {
      // The status says what kind of error it is, however little of the body comes.
    }
    return providerError(this.#endpoint, isJSON(said) ? JSON.parse(said) : said, status, headers);
  }

  #connectionError(what: string, error: unknown): TroupeError {
    // The error of a user's own `fetch` may hold the request, key and all.
    const printed = inspect(error, { depth: null });
    const options = this.#endpoint.redact(printed) === printed ? { cause: error } : undefined;
    const advice = "Check the base URL and the network, then try again.";
    return this.#endpoint.fail("MODEL_UNAVAILABLE", `${what}: ${messageOf(error)}. ${advice}`, options);
  }
}
