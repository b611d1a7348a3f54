import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Msg } from "nats";
import { TroupeError } from "../../../machines/error.ts";
import type { TransportSettings } from "./options.ts";

/** An exchange that takes more than one request, and so belongs to the replica that began it. */
export interface OpenExchange {
  readonly bytes: number;
  receive(message: Msg): Promise<void> | void;
  drop?(): void;
}

/** Keeps one replica's exchanges, each under a subject that only its caller has been told. */
export class OpenExchanges {
  readonly #replica = randomUUID();
  readonly #exchanges: LRUCache<string, OpenExchange>;

  constructor({ holdMs, maxHeldBytes }: TransportSettings) {
    this.#exchanges = new LRUCache({
      ttl: Math.ceil(holdMs),
      ttlAutopurge: true,
      updateAgeOnGet: true,
      maxSize: maxHeldBytes,
      sizeCalculation: ({ bytes }) => bytes,
      dispose: (exchange) => exchange.drop?.(),
    });
  }

  /** All of this replica's exchanges under an agent's subject. */
  wildcard(prefix: string): string {
    return `${prefix}.more.${this.#replica}.*`;
  }

  newSubject(prefix: string): string {
    return this.wildcard(prefix).replace("*", randomUUID());
  }

  keep(subject: string, exchange: OpenExchange): void {
    this.#exchanges.set(subject, exchange);
  }

  end(subject: string): void {
    this.#exchanges.delete(subject);
  }

  receive(message: Msg): Promise<void> | void {
    const exchange = this.#exchanges.get(message.subject);
    if (exchange) return exchange.receive(message);
    throw new TroupeError(
      "EXCHANGE_EXPIRED",
      "The server no longer holds this exchange. Make the first request again.",
    );
  }

  close(): void {
    this.#exchanges.clear();
  }
}
