import { existsSync } from "node:fs";
import type { Store } from "../../../../actors/index.ts";
import { TroupeError } from "../../../../machines/error.ts";
import { resolveSettings } from "../../../base/settings.ts";
import { sqliteStore } from "../../../stores/sqlite/store.ts";
import { note } from "../terminal/output.ts";
import { checkNatsFlags, hasNatsSecrets, type NatsFlags, natsOptionsOf, shownServers } from "./nats-flags.ts";
import { checkPostgresFlags, isPostgresUrl, type PostgresFlags, shownStore } from "./postgres-flags.ts";

/** The flags of every command that opens a store. */
export interface StoreFlags extends NatsFlags, PostgresFlags {
  readonly json?: boolean;
}

export function checkStoreFlags(flags: StoreFlags): void {
  checkNatsFlags(flags);
  checkPostgresFlags(flags);
  // The text is never repeated, since it may hold a password.
  if (/^\w+:\/\//.test(flags.store ?? "") && !isPostgresUrl(flags.store))
    throw new TroupeError("INVALID_OPTION", "--store takes a SQLite file or a postgres:// URL. For NATS, use --nats.");
}

/** The store that the flags name. */
export async function storeOf(flags: StoreFlags): Promise<Store> {
  const { store, schema } = flags;
  const nats = await natsOptionsOf(flags);
  if (nats) return (await import("../../../stores/nats/store.ts")).natsStore(nats);
  if (!isPostgresUrl(store)) return sqliteStore(sqlitePathOf(flags));
  return (await import("../../../stores/postgres/store.ts")).postgresStore({ url: store, schema });
}

function sqlitePathOf({ store }: StoreFlags): string {
  return resolveSettings({ storePath: store }).storePath;
}

/** What to tell the user if the flags name a SQLite file that does not exist. */
export function describeMissingStore(flags: StoreFlags): string | undefined {
  checkStoreFlags(flags);
  if (flags.nats !== undefined || isPostgresUrl(flags.store)) return undefined;
  const path = sqlitePathOf(flags);
  return existsSync(path) ? undefined : `No store is at ${path}: if yours is elsewhere, pass --store or --nats.`;
}

/** A mistyped path or namespace must not pass for a store with nothing in it. */
export async function requireStore(flags: StoreFlags): Promise<void> {
  const missing = describeMissingStore(flags);
  if (missing) throw new TroupeError("INVALID_OPTION", missing);
  const nats = await natsOptionsOf(flags);
  if (nats && (await (await import("../../../stores/nats/setup.ts")).isNamespaceUnused(nats)))
    throw new TroupeError("INVALID_OPTION", "No store is in that namespace: if yours is elsewhere, pass --namespace.");
}

/** The arguments that lead another command to the same store. They hold no secret. */
export function storeArguments({ store, schema, nats, namespace, creds }: StoreFlags): string[] {
  const options = { store: shownStore(store), schema, nats: nats && shownServers(nats).join(","), namespace, creds };
  return Object.entries(options).flatMap(([name, value]) => (value === undefined ? [] : [`--${name}`, value]));
}

export function noteMissingSecrets(flags: StoreFlags): void {
  if (hasNatsSecrets(flags))
    note("The URL's credentials are left out. Set NATS_USER and NATS_PASSWORD, or NATS_TOKEN.", "dim");
  if (shownStore(flags.store) !== flags.store) note("The URL's password is left out. Set PGPASSWORD.", "dim");
}
