import { StringDecoder } from "node:string_decoder";
import { inspect } from "node:util";
import { createParser } from "eventsource-parser";
import { messageOf, type TroupeError } from "../../../../machines/error.ts";
import { APIError, OpenAI } from "../../../base/vendor/openai.ts";
import { providerError } from "../common/provider-error.ts";
import { RequestController } from "../common/request-controller.ts";
import type { ApiEndpoint } from "./endpoint.ts";
import { type LightFetch, type LightRequest, lightFetchOf } from "./light-fetch.ts";
import type { OpenAIClient, OpenAIOptions, OpenAISettings } from "./options.ts";

/** How long a server has to end its response after its last event. Waiting for that lets the connection be reused. */
const CLOSE_GRACE_MS = 250;

/** How much of an unreadable reply an error quotes. */
const MAX_QUOTED_CHARS = 200;

const HEADERS = { accept: "application/json", "content-type": "application/json", "user-agent": "troupe" };

interface HttpExchange {
  /** JSON. */
  readonly body: string;
  readonly stream: boolean;
  readonly signal: AbortSignal;
  /** Takes each event of a stream, or the whole of a plain reply. It gives true for a last event, or throws. */
  onPayload(payload: unknown, isEvent: boolean): boolean | undefined;
}

/** Carries requests and their replies within the model's limits. It knows nothing of what they mean. */
export class HttpTransport {
  readonly #path: string;
  readonly #client: OpenAIClient;
  readonly #endpoint: ApiEndpoint;
  readonly #settings: OpenAISettings;

  constructor(path: string, endpoint: ApiEndpoint, settings: OpenAISettings) {
    this.#path = path;
    this.#client = settings.client ?? new Client(endpoint, settings.fetch as OpenAIOptions["fetch"]);
    this.#endpoint = endpoint;
    this.#settings = settings;
  }

  /** Resolves to whether the reply is known to be whole: a stream can close cleanly at any point. */
  async send({ body, stream, signal, onPayload }: HttpExchange): Promise<boolean> {
    const attempt = new RequestController(signal, this.#settings, stream, this.#endpoint.fail);

    try {
      const response = await this.#post(body, attempt.signal);
      // Some servers answer a request for a stream with plain JSON, above all when it is an error.
      if (stream && !/json|html/.test(response.headers.get("content-type") ?? "")) {
        return await this.#readEvents(response, attempt, onPayload);
      }
      let whole = "";
      await this.#readText(response, attempt, (piece) => {
        whole += piece;
      });
      onPayload(this.#parse(whole), false);
      return true;
    } catch (error) {
      throw attempt.signal.aborted ? attempt.signal.reason : error;
    } finally {
      attempt.end();
    }
  }

  /** The client's own readers are not used: they take a stream that was cut short for a whole one. */
  async #post(json: string, signal: AbortSignal): Promise<Response> {
    const { client, headers } = this.#settings;
    // An Azure client reads the deployment's name from the body.
    const options = client
      ? { body: JSON.parse(json), headers, signal, maxRetries: 0 }
      : { body: json, signal, maxRetries: 0 };
    try {
      return await this.#client.post(this.#path, options as never).asResponse();
    } catch (thrown) {
      // By its fields, since a user's client may come from another copy of the package.
      const { status, error, message, headers, cause = thrown } = thrown as APIError;
      if (status) throw providerError(this.#endpoint, error ?? message, status, headers);
      throw this.#connectionError("could not be reached", cause);
    }
  }

  async #readText({ body }: Response, attempt: RequestController, onPiece: (text: string) => void): Promise<void> {
    const { maxResponseBytes } = this.#settings;
    const decoder = new StringDecoder();
    let bytes = 0;
    let isWaiting = true;
    try {
      for await (const chunk of body ?? []) {
        isWaiting = false;
        attempt.resetIdleTimer();
        bytes += chunk.length;
        if (bytes > maxResponseBytes) {
          const what = `sent more than ${maxResponseBytes} bytes. Set its maxOutputTokens, or raise maxResponseBytes.`;
          throw this.#endpoint.fail("MODEL_BAD_RESPONSE", what);
        }
        onPiece(decoder.write(chunk));
        isWaiting = true;
      }
    } catch (error) {
      throw isWaiting ? this.#connectionError("broke off its reply", error) : error;
    }
  }

  async #readEvents(
    response: Response,
    attempt: RequestController,
    onPayload: HttpExchange["onPayload"],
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
      await this.#readText(response, attempt, parser.feed);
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

  #connectionError(what: string, error: unknown): TroupeError {
    // The error of a user's own `fetch` may hold the request, key and all.
    const printed = inspect(error, { depth: null });
    const options = this.#endpoint.redact(printed) === printed ? { cause: error } : undefined;
    const advice = "Check the base URL and the network, then try again.";
    return this.#endpoint.fail("MODEL_UNAVAILABLE", `${what}: ${messageOf(error)}. ${advice}`, options);
  }
}

type Built = Awaited<ReturnType<OpenAI["buildRequest"]>>;

/**
 * The openai package's client, for requests that all go to one path with the same headers. Working those out for
 * each request would cost more than the rest of a model call.
 */
class Client extends OpenAI {
  readonly #ownFetch: OpenAIOptions["fetch"];
  readonly #headers: Readonly<Record<string, string>>;
  #lightFetch: LightFetch | undefined;
  #url: string | undefined;

  constructor({ baseURL, query, headers }: ApiEndpoint, fetch: OpenAIOptions["fetch"]) {
    // The endpoint has settled which credentials this server may see, so the client takes none from the environment.
    const credentials = { apiKey: "unused", adminAPIKey: null, organization: null, project: null };
    super({ baseURL, defaultQuery: query, logLevel: "off", ...credentials });
    this.#headers = { ...HEADERS, ...(!fetch && { "accept-encoding": "gzip" }), ...headers };
    this.#ownFetch = fetch;
  }

  /** The headers are left for later, since the client would copy them for its log even when that is off. */
  override async buildRequest({ path, body, signal }: Parameters<OpenAI["buildRequest"]>[0]): Promise<Built> {
    this.#url ??= this.buildURL(path, undefined);
    return { url: this.#url, timeout: this.timeout, req: { method: "POST", body, signal } as Built["req"] };
  }

  /** The request's own signal keeps the time limits, and to the end of the reply rather than to its headers. */
  override fetchWithTimeout(url: string, { method, body, signal }: RequestInit): Promise<Response> {
    // The headers are copied, since a user's `fetch` may add to them.
    const request = { method, headers: { ...this.#headers }, body, signal };
    if (this.#ownFetch) return this.#ownFetch(url, request as RequestInit);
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
