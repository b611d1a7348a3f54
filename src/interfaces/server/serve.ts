import { randomBytes } from "node:crypto";
import { once } from "node:events";
import type { Server as HttpServer } from "node:http";
import type { AddressInfo } from "node:net";
import { createAdaptorServer } from "@hono/node-server";
import { z } from "zod";
import { toTroupeError } from "../../../machines/error.ts";
import { validate } from "../../base/validate.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { type AppOptions, createApp } from "./app.ts";

export interface ServeOptions extends AppOptions {
  /** A free one by default. */
  readonly port?: number;
  /** 127.0.0.1 by default. */
  readonly host?: string;
}

export interface Server {
  readonly url: string;
  /** The one given, or else a new one. */
  readonly token: string;
  /** Drops open requests. Their runs go on, and the runtime stays open. */
  close(): Promise<void>;
}

const LOOPBACK = ["127.0.0.1", "localhost", "[::1]"];

const addressSchema = z.object({ port: z.int().min(0).max(65_535).optional(), host: z.string().min(1).optional() });

/** Serves a runtime over HTTP, with Studio at `/`. */
export async function serve(runtime: Runtime, options: ServeOptions = {}): Promise<Server> {
  validate(addressSchema, options, "INVALID_OPTION", "serve");
  const { port = 0, host = "127.0.0.1", token = randomBytes(24).toString("base64url"), ...rest } = options;
  const hostname = host.includes(":") ? `[${host}]` : host;
  const checksHost = rest.allowedHosts !== undefined || LOOPBACK.includes(hostname) || hostname.startsWith("127.");
  const allowedHosts = checksHost ? LOOPBACK.concat(hostname, rest.allowedHosts ?? []) : undefined;
  const { fetch } = createApp(runtime, { ...rest, token, allowedHosts });
  const server = createAdaptorServer({ fetch, overrideGlobalObjects: false }) as HttpServer;
  await once(server.listen(port, host), "listening").catch((error) => {
    throw toTroupeError(error, "INVALID_OPTION", `Cannot listen on ${hostname}:${port}`);
  });

  let closing: Promise<unknown> | undefined;
  return {
    url: `http://${hostname}:${(server.address() as AddressInfo).port}`,
    token,
    async close() {
      closing ??= once(server.close(), "close");
      server.closeAllConnections();
      await closing;
    },
  };
}
