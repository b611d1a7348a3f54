import { createHash, timingSafeEqual } from "node:crypto";
import { TroupeError } from "../../../../machines/error.ts";
import { OPERATOR, type Principal } from "./access.ts";

export interface GuardOptions {
  /** Its holder may do everything. */
  readonly token?: string;
  /** Says who a request is from, or gives nothing to refuse it. If it throws, the request is refused. */
  readonly authenticate?: (request: Request) => Principal | undefined | null | Promise<Principal | undefined | null>;
  /** The host names by which the server may be called. Any, if not given. */
  readonly allowedHosts?: readonly string[];
  /** The origins, besides the server's own, whose pages may call it. */
  readonly allowedOrigins?: readonly string[];
}

/** Keeps out pages of other sites, also those whose name has been pointed at this machine. */
export function checkHostAndOrigin(request: Request, { allowedHosts, allowedOrigins }: GuardOptions): void {
  // Next.js gives every request its own address as the URL, so the header comes first.
  const named = `http://${request.headers.get("host") ?? ""}`;
  const { host, hostname } = new URL(URL.canParse(named) ? named : request.url);
  if (allowedHosts && !allowedHosts.includes(hostname)) {
    throw new TroupeError(
      "FORBIDDEN",
      `This server does not answer to the host "${hostname}". Add it to allowedHosts.`,
    );
  }
  const origin = request.headers.get("origin");
  if (origin === null || allowedOrigins?.includes(origin)) return;
  // Behind a proxy that ends TLS, the header may name the port that an origin leaves out.
  if (origin === `http://${host}` || origin === `https://${host.replace(/:443$/, "")}`) return;
  throw new TroupeError("FORBIDDEN", `Pages from "${origin}" may not call this server. Add it to allowedOrigins.`);
}

export async function identify(
  request: Request,
  { token, authenticate }: GuardOptions,
): Promise<Principal | typeof OPERATOR> {
  const [, given] = /^Bearer +(.+)$/i.exec(request.headers.get("authorization") ?? "") ?? [];
  if (token !== undefined && given !== undefined && timingSafeEqual(digest(given), digest(token))) return OPERATOR;
  const user = await authenticate?.(request);
  if (!user) throw new TroupeError("UNAUTHENTICATED", "Send a valid token as `Authorization: Bearer <token>`.");
  const fault = faultOf(user);
  if (fault) throw new TroupeError("UNAUTHENTICATED", `The server's \`authenticate\` gave a user whose ${fault}.`);
  return user;
}

/** A tenant that is `null` or empty may be a lookup that failed, so it does not pass for no tenant. */
function faultOf({ userId, tenantId, scopes, ...others }: Principal): string | undefined {
  if (!isName(userId)) return "userId is empty or not text";
  if (tenantId !== undefined && !isName(tenantId)) return "tenantId is empty or not text";
  const misnamed = tenantId === undefined && Object.keys(others).find((name) => /^tenant(_?id)?$/i.test(name));
  if (misnamed) return `${misnamed} should be named tenantId`;
  return Array.isArray(scopes ?? []) ? undefined : "scopes are not a list";
}

function isName(value: unknown): boolean {
  return typeof value === "string" && value !== "";
}

function digest(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}
