export { type PostgresStoreOptions, postgresStore } from "../../stores/postgres/store.ts";
