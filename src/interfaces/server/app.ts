import type { IncomingMessage } from "node:http";
import { type Context, Hono, type MiddlewareHandler } from "hono";
import { cors } from "hono/cors";
import { z } from "zod";
import { TroupeError } from "../../../machines/error.ts";
import { defaultLogger } from "../../base/logger.ts";
import type { Runnable } from "../../base/runnable.ts";
import * as shapes from "../../base/shapes.ts";
import { validate } from "../../base/validate.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { fromHeader } from "../../runtime/telemetry/traceparent.ts";
import { type BodyLimits, bodyLimitsSchema, checkBodyBytes, checkIntegers, readRequest } from "../protocol/bodies.ts";
import { toErrorReply } from "../protocol/replies.ts";
import { CHAT_ROUTES } from "./chat/routes.ts";
import { SESSION_ROUTES } from "./chat/sessions.ts";
import { Access, type Authorize, agentsForUsers, OPERATOR } from "./http/access.ts";
import { checkHostAndOrigin, type GuardOptions, identify } from "./http/guard.ts";
import { errorReply, json, overShare, type RouteCall } from "./http/route.ts";
import { refusal } from "./openai/replies.ts";
import { isOpenAiPath, OPENAI_ROUTES } from "./openai/routes.ts";
import { openApiDocument } from "./openapi.ts";
import { MCP_ROUTES, RUN_ROUTES } from "./routes.ts";
import { studio } from "./studio.ts";

export interface AppOptions extends GuardOptions, Partial<BodyLimits> {
  /** The agents that users may start, or their names. By default, the first that the runtime lists. */
  readonly agents?: readonly (Runnable | string)[];
  /** Takes rights away from users. It cannot give any. */
  readonly authorize?: Authorize;
}

/** Node's request, with what middleware such as `express.json()` leaves on it. */
type HostRequest = IncomingMessage & { readonly rawBody?: unknown; readonly body?: unknown };

const optionsSchema = z.strictObject({
  ...bodyLimitsSchema.shape,
  token: z
    .string()
    .regex(/^[!-~]+$/, "must be printable ASCII, without spaces")
    .optional(),
  authenticate: shapes.fn.optional(),
  authorize: shapes.fn.optional(),
  agents: z.array(z.union([z.string(), shapes.runnable], "must be an agent or its name")).optional(),
  allowedHosts: z.array(z.string()).optional(),
  allowedOrigins: z.array(z.string()).optional(),
});

const runtimeSchema = shapes.having("settings", "must be made by createRuntime(), and awaited");

const ROUTES = [...RUN_ROUTES, ...OPENAI_ROUTES, ...CHAT_ROUTES, ...SESSION_ROUTES, ...MCP_ROUTES];

/** The whole server as a Hono app, to mount in your own. It needs a `token`, an `authenticate` function or both. */
export function createApp(runtime: Runtime, options: AppOptions): Hono {
  validate(runtimeSchema, runtime, "INVALID_OPTION", "The server's runtime");
  const limits = validate(optionsSchema, options, "INVALID_OPTION", "The server's options");
  if (!options.token && !options.authenticate) {
    throw new TroupeError(
      "INVALID_OPTION",
      "createApp needs a `token` or an `authenticate` function: nothing is served to everyone.",
    );
  }
  const rules = { offered: agentsForUsers(runtime, options.agents), authorize: options.authorize };
  const log = defaultLogger(runtime.settings.logLevel);
  const app = new Hono();
  app.onError((error, c) => (isOpenAiPath(c.req.path) ? refusal : errorReply)(toErrorReply(error, log).error));
  app.notFound((c) => errorReply({ code: "UNKNOWN_ROUTE", message: `There is no ${c.req.method} ${c.req.path}.` }));

  const guard: MiddlewareHandler = (c, next) => {
    checkHostAndOrigin(c.req.raw, options);
    return next();
  };
  const guards = options.allowedOrigins ? [guard, cors({ origin: [...options.allowedOrigins] })] : [guard];
  const pages = studio().get("/openapi.json", () => json(openApiDocument(ROUTES)));
  // Path by path, because a wildcard would also catch the routes of an app in which this one is mounted.
  for (const path of new Set([...pages.routes, ...ROUTES].map(({ path }) => path))) app.use(path, ...guards);
  app.route("/", pages);
  // Unguarded, because probes call by address. `load` throws once the runtime is closed.
  app.get("/health", () => json({ ok: runtime.load() !== undefined }));
  app.get("/ready", async () => {
    const ok = await runtime.isReady();
    return json({ ok }, ok ? 200 : 503);
  });

  for (const route of ROUTES) {
    const { method, path, schema, handle } = route;
    // Chats and MCP calls check only what reaches an agent: a `seed` may be any number.
    const isExact = RUN_ROUTES.includes(route);
    app.on(method, path, async (c) => {
      const traceparent = fromHeader(c.req.header("traceparent"));
      const caller = await identify(c.req.raw, options);
      const access = new Access(runtime, rules, caller, traceparent);
      const whose = caller === OPERATOR ? {} : { tenantId: caller.tenantId, userId: caller.userId };
      const input = validate(schema, await inputOf(c, limits, isExact), "INVALID_REQUEST", "The request");
      const params = c.req.param() as RouteCall<unknown>["params"];
      const result = await handle({ access, whose, input, params, headers: c.req.raw.headers });
      if (result instanceof Response) return result;
      const refusal = c.req.method === "POST" && overShare(result ?? {});
      return refusal ? errorReply(refusal) : json(result);
    });
  }
  return app;
}

async function inputOf(c: Context, limits: BodyLimits, isExact: boolean): Promise<unknown> {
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
