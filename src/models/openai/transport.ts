import { StringDecoder } from "node:string_decoder";
import { inspect } from "node:util";
import { createParser } from "eventsource-parser";
import { APIConnectionError, APIError } from "openai";
import { isTroupeError, messageOf, type TroupeError } from "../../../machines/error.ts";
import { Attempt } from "../attempt.ts";
import { Client } from "./client.ts";
import type { Endpoint } from "./endpoint.ts";
import type { LightResponse } from "./light-fetch.ts";
import type { OpenAISettings } from "./options.ts";
import { providerError } from "./provider-error.ts";

/** How long a server has to end its response after its last event. Waiting for that lets the connection be reused. */
const CLOSE_GRACE_MS = 250;

/** How much of an unreadable reply an error quotes. */
const MAX_QUOTED_CHARS = 200;

export interface Exchange {
  readonly path: string;
  /** JSON. */
  readonly body: string;
  readonly stream: boolean;
  readonly signal: AbortSignal;
  /** Takes each event of a stream, or the whole of a plain reply. It gives true for a last event, or throws. */
  onPayload(payload: unknown): boolean | undefined;
}

/** Carries requests and their replies within the model's limits. It knows nothing of what they mean. */
export class Transport {
  readonly #client: Client;
  readonly #endpoint: Endpoint;
  readonly #settings: OpenAISettings;

  constructor(endpoint: Endpoint, settings: OpenAISettings) {
    this.#client = new Client(endpoint, settings);
    this.#endpoint = endpoint;
    this.#settings = settings;
  }

  /** Resolves to whether the reply is known to be whole: a stream can close cleanly at any point. */
  async send({ path, body, stream, signal, onPayload }: Exchange): Promise<boolean> {
    // The client never removes its listener from a signal, and its own timeout ends when the headers arrive.
    const attempt = new Attempt(signal, this.#settings, stream, this.#endpoint.fail);

    try {
      const headers = { "content-type": "application/json" };
      const response = await this.#client
        .post(path, { body, headers, signal: attempt.signal })
        .asResponse()
        .catch((error) => Promise.reject(this.#classify(error)));
      const text = this.#readText(response as LightResponse, attempt);
      // Some servers answer a request for a stream with plain JSON, above all when it is an error.
      if (stream && !/json|html/.test(response.headers.get("content-type") ?? "")) {
        return await this.#readEvents(text, attempt, onPayload);
      }
      let whole = "";
      for await (const piece of text) whole += piece;
      onPayload(this.#parse(whole));
      return true;
    } catch (error) {
      throw attempt.signal.aborted ? attempt.signal.reason : error;
    } finally {
      attempt.end();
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
        const isLast = data.startsWith("[DONE]") || onPayload(this.#parse(data));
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

  #classify(error: unknown): TroupeError {
    if (error instanceof APIError && error.status !== undefined) {
      return providerError(this.#endpoint, error.error, error.status, error.headers);
    }
    return this.#connectionError("could not be reached", (error instanceof APIConnectionError && error.cause) || error);
  }

  #connectionError(what: string, error: unknown): TroupeError {
    // The error of a user's own `fetch` may hold the request, key and all.
    const printed = inspect(error, { depth: null });
    const options = this.#endpoint.redact(printed) === printed ? { cause: error } : undefined;
    const advice = "Check the base URL and the network, then try again.";
    return this.#endpoint.fail("MODEL_UNAVAILABLE", `${what}: ${messageOf(error)}. ${advice}`, options);
  }
}
