import { readFile } from "node:fs/promises";
import { unescape as percentDecode } from "node:querystring";
import type { ConnectionOptions } from "nats";
import { TroupeError } from "../../../../machines/error.ts";
import type { NatsOptions } from "../../../stores/nats/connect.ts";

export interface NatsFlags {
  readonly store?: string;
  readonly nats?: string;
  readonly namespace?: string;
  readonly creds?: string;
}

/** A flag that was quietly ignored would lead to another store than the one meant. */
export function checkNatsFlags({ store, nats, namespace, creds }: NatsFlags): void {
  if (nats !== undefined && store !== undefined)
    throw new TroupeError("INVALID_OPTION", "--store and --nats each name a store. Give one of them.");
  if (nats === undefined && (namespace ?? creds) !== undefined)
    throw new TroupeError("INVALID_OPTION", "--namespace and --creds go with --nats URL.");
}

export async function natsOptionsOf({ nats, namespace, creds }: NatsFlags): Promise<NatsOptions | undefined> {
  if (nats === undefined) return undefined;
  const urls = urlsOf(nats);
  // The client ignores the scheme, and would talk in the clear to a server that does not offer TLS.
  const tls = urls.some(({ protocol }) => protocol === "tls:") ? { tls: {} } : {};
  return { servers: shownServers(nats), namespace, connection: { ...tls, ...(await credentialsOf(urls, creds)) } };
}

/** The servers without their credentials. */
export function shownServers(nats: string): string[] {
  return urlsOf(nats).map(({ protocol, host }) => `${protocol}//${host}`);
}

export function hasNatsSecrets({ nats }: NatsFlags): boolean {
  return nats !== undefined && urlsOf(nats).some(({ username }) => username);
}

function urlsOf(nats: string): URL[] {
  return nats.split(",").map((text) => {
    const url = URL.canParse(text) ? new URL(text) : undefined;
    // A path or a query is most likely the rest of a password, so the text is never repeated.
    if (url?.host && /^(nats|tls):$/.test(url.protocol) && url.pathname.length <= 1 && !url.search && !url.hash)
      return url;
    throw new TroupeError(
      "INVALID_OPTION",
      "--nats takes URLs such as nats://127.0.0.1:4222 or tls://HOST:4222, separated by commas. Percent-encode a password's punctuation.",
    );
  });
}

/** The command line comes before the environment. */
async function credentialsOf(urls: readonly URL[], creds: string | undefined): Promise<ConnectionOptions> {
  if (creds !== undefined) return readCredentials(creds);
  const url = urls.find(({ username }) => username);
  if (url?.password) return { user: percentDecode(url.username), pass: percentDecode(url.password) };
  if (url) return { token: percentDecode(url.username) };
  const { NATS_CREDS, NATS_USER, NATS_PASSWORD, NATS_TOKEN } = process.env;
  if (NATS_CREDS) return readCredentials(NATS_CREDS);
  if (NATS_USER) return { user: NATS_USER, pass: NATS_PASSWORD };
  return NATS_TOKEN ? { token: NATS_TOKEN } : {};
}

async function readCredentials(file: string): Promise<ConnectionOptions> {
  const { credsAuthenticator } = await import("nats");
  try {
    const authenticator = credsAuthenticator(await readFile(file));
    authenticator();
    return { authenticator };
  } catch (cause) {
    const why = (cause as NodeJS.ErrnoException).syscall ? (cause as NodeJS.ErrnoException).code : "no JWT and seed";
    throw new TroupeError("INVALID_OPTION", `Cannot read NATS credentials from ${file} (${why}). Name a .creds file.`, {
      cause,
    });
  }
}
