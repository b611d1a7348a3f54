import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { cors } from "hono/cors";
import { TroupeError } from "../../machines/error.ts";
import { defaultLogger } from "../logger.ts";
import { type BodyLimits, bodyLimitsSchema, checkBodyBytes, readRequest } from "../protocol/bodies.ts";
import { toErrorReply } from "../protocol/errors.ts";
import type { Runtime } from "../runtime.ts";
import { fromHeader } from "../telemetry/traceparent.ts";
import { validate } from "../validate.ts";
import { Access } from "./access.ts";
import { checkHostAndOrigin, type GuardOptions, identify } from "./guard.ts";
import { MCP_ROUTES } from "./mcp.ts";
import { refusal } from "./openai/replies.ts";
import { isOpenAiPath, OPENAI_ROUTES } from "./openai/routes.ts";
import { errorReply, json } from "./replies.ts";
import { type Call, RUN_ROUTES } from "./routes.ts";
import { studio } from "./studio.ts";

export interface AppOptions extends GuardOptions, Partial<BodyLimits> {}

/** The whole server as a Hono app, to mount in your own. It needs a `token`, an `authenticate` function or both. */
export function createApp(runtime: Runtime, options: AppOptions): Hono {
  if (!options?.token && !options?.authenticate) {
    throw new TroupeError(
      "INVALID_OPTION",
      "createApp needs a `token` or an `authenticate` function: nothing is served to everyone.",
    );
  }
  const limits = validate(bodyLimitsSchema, options, "INVALID_OPTION", "The server's options");
  const log = defaultLogger(runtime.settings.logLevel);
  const app = new Hono();
  const limit = bodyLimit({
    maxSize: limits.maxBodyBytes,
    onError: (c) => checkBodyBytes(Number(c.req.header("content-length") ?? limits.maxBodyBytes + 1), limits) as never,
  });

  app.onError((error, c) => (isOpenAiPath(c.req.path) ? refusal : errorReply)(toErrorReply(error, log).error));
  app.notFound((c) => errorReply({ code: "UNKNOWN_ROUTE", message: `There is no ${c.req.method} ${c.req.path}.` }));
  app.use((c, next) => {
    checkHostAndOrigin(c.req.raw, options);
    return next();
  });
  if (options.allowedOrigins) app.use(cors({ origin: [...options.allowedOrigins] }));
  app.get("/health", () => json({ ok: runtime.load() !== undefined }));
  app.route("/", studio());

  async function inputOf(c: Context): Promise<unknown> {
    if (c.req.method !== "POST") return c.req.query();
    await limit(c, async () => {});
    const body = new Uint8Array(await c.req.arrayBuffer());
    return body.length === 0 ? {} : readRequest(body, "json", limits);
  }

  for (const { method, path, schema, handle } of [...RUN_ROUTES, ...OPENAI_ROUTES, ...MCP_ROUTES]) {
    app.on(method, path, async (c) => {
      const traceparent = fromHeader(c.req.header("traceparent"));
      const access = new Access(runtime, await identify(c.req.raw, options), "http", traceparent);
      const input = validate(schema, await inputOf(c), "INVALID_REQUEST", "The request");
      const result = await handle({
        access,
        input,
        params: c.req.param() as Call<unknown>["params"],
        headers: c.req.raw.headers,
      });
      return result instanceof Response ? result : json(result);
    });
  }
  return app;
}
