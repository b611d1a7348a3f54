export type { PostgresStoreOptions } from "../../stores/postgres/options.ts";
export { postgresStore } from "../../stores/postgres/store.ts";
export { type TransactionOptions, transaction } from "./transaction.ts";
