export type { NatsOptions } from "./connect.ts";
export { type NatsStoreOptions, natsStore } from "./store/store.ts";
