import { TroupeError } from "../../../../machines/error.ts";
import { POSTGRES_URL } from "../../../stores/postgres/options.ts";

export interface PostgresFlags {
  readonly store?: string;
  readonly schema?: string;
}

export function isPostgresUrl(store: string | undefined): store is `postgres${string}` {
  return POSTGRES_URL.test(store ?? "");
}

export function checkPostgresFlags({ store, schema }: PostgresFlags): void {
  if (schema !== undefined && !isPostgresUrl(store))
    throw new TroupeError("INVALID_OPTION", "--schema goes with a postgres:// URL.");
  // The text is never repeated, since it may hold a password.
  if (isPostgresUrl(store) && !URL.canParse(store))
    throw new TroupeError(
      "INVALID_OPTION",
      "That is not a URL such as postgres://USER@HOST:5432/DATABASE. Percent-encode a password's punctuation.",
    );
}

/** What `--store` says, without a password. */
export function shownStore(store: string | undefined): string | undefined {
  if (!isPostgresUrl(store)) return store;
  const url = new URL(store);
  if (!url.password && !url.searchParams.has("password")) return store;
  url.password = "";
  url.searchParams.delete("password");
  return url.href;
}
