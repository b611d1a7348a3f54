import type { OAuthClientProvider } from "@modelcontextprotocol/sdk/client/auth.js";
import { z } from "zod";
import * as shapes from "../../base/shapes.ts";
import { validate } from "../../base/validate.ts";
import { type ToolOptions, toolOptionsSchema } from "../../tools/tool.ts";

const mcpToolOptionsSchema = toolOptionsSchema
  .pick({
    needsApproval: true,
    expiresAfterMs: true,
    scopes: true,
    effect: true,
    reconcile: true,
    once: true,
    timeoutMs: true,
    sequential: true,
    maxResultChars: true,
  })
  .extend({ idleTimeoutMs: shapes.durationMs.optional() });

/** As for `tool()`. `timeoutMs` caps the whole call, whatever progress it reports. */
export interface McpToolOptions
  extends Pick<
    ToolOptions<Record<string, unknown>, unknown>,
    Exclude<keyof typeof mcpToolOptionsSchema.shape, "idleTimeoutMs">
  > {
  /** How long a call may go without a result or progress. Default: `timeoutMs` if it is given, or else a minute. */
  readonly idleTimeoutMs?: number;
}

export interface CommonOptions extends McpToolOptions {
  /** Its tools reach the model as `<name>_<tool>`. */
  readonly name: string;
  /** Believe the server when it says that a tool only reads, or is idempotent. */
  readonly trusted?: boolean;
  /** Offer only these tools. Here, in `exclude` and in `tools`, names are the server's own, and each must exist. */
  readonly include?: readonly string[];
  readonly exclude?: readonly string[];
  /** Options for single tools. They override those given for the whole server, but scopes add up. */
  readonly tools?: Readonly<Record<string, McpToolOptions>>;
  readonly connectTimeoutMs?: number;
  readonly closeGraceMs?: number;
  readonly maxPages?: number;
  /** Told of tools that are left out, and of failures in the background. Default: `process.emitWarning`. */
  readonly onWarning?: (message: string) => void;
}

export interface StdioOptions extends CommonOptions {
  readonly command: string;
  readonly args?: readonly string[];
  /** The server inherits only HOME, LOGNAME, PATH, SHELL, TERM and USER. */
  readonly env?: Readonly<Record<string, string | undefined>>;
  readonly cwd?: string;
  readonly maxMessageBytes?: number;
  readonly url?: never;
}

export type HeaderValues = Readonly<Record<string, string>>;

export interface HttpOptions extends CommonOptions {
  readonly url: string | URL;
  /** A function is called for each request, so it can give a token that expires. */
  readonly headers?: HeaderValues | (() => HeaderValues | Promise<HeaderValues>);
  /** One of the MCP SDK's OAuth providers, or your own. */
  readonly authProvider?: OAuthClientProvider;
  readonly command?: never;
}

export type McpOptions = StdioOptions | HttpOptions;

const commonSchema = mcpToolOptionsSchema.extend({
  name: z.string().min(1),
  trusted: z.boolean().default(false),
  include: z.array(z.string()).optional(),
  exclude: z.array(z.string()).default([]),
  tools: z.record(z.string(), mcpToolOptionsSchema).default({}),
  /** For the handshake, and for each page of tools. `npx` may have to download the server first. */
  connectTimeoutMs: shapes.durationMs.default(60_000),
  /** How long a server gets at each stage of closing: end of input, SIGTERM, SIGKILL. Or to end its HTTP session. */
  closeGraceMs: shapes.durationMs.default(1000),
  /** A list of tools with more pages than this is taken to be endless. */
  maxPages: shapes.count.default(1000),
  onWarning: shapes.fn.optional(),
});

const stdioSchema = commonSchema.extend({
  command: z.string("give either `command` or `url`").min(1),
  args: z.array(z.string()).default([]),
  env: z.record(z.string(), z.string().optional()).default({}),
  cwd: z.string().optional(),
  /** A longer message from the server ends the connection. */
  maxMessageBytes: shapes.count.default(32 * 2 ** 20),
});

// Checked here, as the URL is, because fetch's own errors would quote the header's value or the password.
const headersSchema = z.record(shapes.headerName, z.string().regex(/^[\t -~]*$/, "must be one line of ASCII"));

const httpSchema = commonSchema.extend({
  url: z.coerce
    .string()
    .pipe(z.url({ protocol: /^https?$/, error: "must be an http or https URL", abort: true }))
    .refine((url) => !new URL(url).username && !new URL(url).password, "put credentials in `headers`"),
  headers: z
    .union([z.custom<() => unknown>((value) => typeof value === "function", { abort: true }), headersSchema])
    .default({}),
  authProvider: z
    .custom<OAuthClientProvider>(
      (value) => typeof Object(value).tokens === "function",
      "must be an OAuthClientProvider",
    )
    .optional(),
});

export type StdioConfig = z.output<typeof stdioSchema>;
export type HttpConfig = z.output<typeof httpSchema>;
export type McpConfig = (StdioConfig | HttpConfig) & {
  /** How messages name the server. */
  readonly what: string;
  /** What holds for every tool. */
  readonly defaults: McpToolOptions;
  warn(message: string): void;
};

export function resolveOptions(options: McpOptions): McpConfig {
  const what = `MCP server "${options?.name}"`;
  const config = validate(options?.url === undefined ? stdioSchema : httpSchema, options, "INVALID_DEFINITION", what);
  return {
    ...config,
    what,
    defaults: mcpToolOptionsSchema.strip().parse(options) as McpToolOptions,
    warn: options.onWarning ?? ((message) => process.emitWarning(message, "TroupeWarning")),
  };
}

export async function resolveHeaders({ headers }: HttpConfig): Promise<HeaderValues> {
  if (typeof headers !== "function") return headers;
  return validate(headersSchema, await headers(), "INVALID_DEFINITION", "What `headers` gave");
}
