import { Hono, type MiddlewareHandler } from "hono";
import { cors } from "hono/cors";
import { z } from "zod";
import { TroupeError } from "../../../machines/error.ts";
import { defaultLogger } from "../../base/logger.ts";
import type { Runnable } from "../../base/runnable.ts";
import * as shapes from "../../base/shapes.ts";
import { validate } from "../../base/validate.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { fromHeader } from "../../runtime/telemetry/traceparent.ts";
import { type BodyLimits, bodyLimitsSchema } from "../protocol/bodies.ts";
import { toErrorReply } from "../protocol/replies.ts";
import { CHAT_ROUTES } from "./chat/routes.ts";
import { SESSION_ROUTES } from "./chat/sessions.ts";
import { Access, type Authorize, OPERATOR } from "./http/access.ts";
import { checkHostAndOrigin, type GuardOptions, identify } from "./http/guard.ts";
import { inputOf } from "./http/input.ts";
import { errorReply, json, queueRefusalOf, type RouteCall } from "./http/route.ts";
import { agentsForUsers } from "./http/start-rules.ts";
import { MCP_ROUTES } from "./mcp-routes.ts";
import { refusal } from "./openai/replies.ts";
import { isOpenAiPath, OPENAI_ROUTES } from "./openai/routes.ts";
import { openApiDocument } from "./openapi.ts";
import { RUN_ROUTES } from "./routes.ts";
import { studio } from "./studio.ts";

export interface AppOptions extends GuardOptions, Partial<BodyLimits> {
  /** The agents that users may start, or their names. By default, the first that the runtime lists. */
  readonly agents?: readonly (Runnable | string)[];
  /** Takes rights away from users. It cannot give any. */
  readonly authorize?: Authorize;
}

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
      const queueFull = method === "POST" && queueRefusalOf(result ?? {});
      return queueFull ? errorReply(queueFull) : json(result);
    });
  }
  return app;
}
