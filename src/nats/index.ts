export type { NatsOptions } from "./connect.ts";
export { type NatsStoreOptions, natsStore } from "./store/store.ts";
export type { NatsTransportOptions } from "./transport/options.ts";
export { natsTransport } from "./transport/transport.ts";
