import type { IncomingMessage } from "node:http";
import type { Context } from "hono";
import { TroupeError } from "../../../../machines/error.ts";
import { type BodyLimits, checkBodyBytes, checkIntegers, readRequest } from "../../protocol/bodies.ts";

/** Node's request, with what middleware such as `express.json()` leaves on it. */
type HostRequest = IncomingMessage & { readonly rawBody?: unknown; readonly body?: unknown };

/** The body of a POST, or else the query. With `isExact`, an integer that JSON would round is refused. */
export async function inputOf(c: Context, limits: BodyLimits, isExact: boolean): Promise<unknown> {
  if (c.req.method !== "POST") return c.req.query();
  const body = await bodyOf(c, limits);
  if (body.length === 0) return {};
  const request = readRequest(body, "json", limits);
  if (isExact) checkIntegers(body, "the request");
  return request;
}

/** Counting a body as it streams is slow, so that is kept for one that does not state its length. */
async function bodyOf({ req, env }: Context, limits: BodyLimits): Promise<Uint8Array> {
  const incoming: HostRequest | undefined = env?.incoming;
  if (incoming?.readableDidRead && !req.raw.bodyUsed) return bodyReadByHost(incoming);
  const length = req.header("content-length");
  // A host app's middleware may have read the body, and then Hono has kept it.
  if (length !== undefined || req.raw.bodyUsed) {
    checkBodyBytes(Number(length ?? 0), limits);
    return new Uint8Array(await req.arrayBuffer());
  }
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of req.raw.body?.values({ preventCancel: true }) ?? []) {
    bytes += chunk.length;
    checkBodyBytes(bytes, limits);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function bodyReadByHost({ rawBody, body, headers }: HostRequest): Uint8Array {
  const kept = rawBody ?? body;
  if (kept instanceof Uint8Array) return kept;
  if (typeof kept === "string") return Buffer.from(kept);
  if (kept !== undefined && headers["content-type"]?.includes("json")) return Buffer.from(JSON.stringify(kept));
  throw new TroupeError(
    "INVALID_REQUEST",
    "Other middleware has read the request's body, and kept no JSON. " +
      "Send it as application/json, or mount Troupe before that middleware.",
  );
}
