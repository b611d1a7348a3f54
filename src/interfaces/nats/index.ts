export type { NatsOptions } from "../../stores/nats/connect.ts";
export { type NatsStoreOptions, natsStore } from "../../stores/nats/store.ts";
export type { NatsTransportOptions } from "./options.ts";
export { natsTransport } from "./transport.ts";
