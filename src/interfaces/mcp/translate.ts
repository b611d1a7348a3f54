import { z } from "zod";
import type { Effect } from "../../../machines/call.ts";
import { withoutUndefined } from "../../base/validate.ts";
import { onAbort } from "../../base/waiting.ts";
import { checkerFor, standardised } from "../../tools/json-check.ts";
import { toParameters } from "../../tools/schema.ts";
import type { Tool, ToolContext } from "../../tools/tool.ts";
import { prefixedName } from "../../tools/toolbox.ts";
import type { McpConnection } from "./connection.ts";
import { marked, withLongIntegers } from "./long-integers.ts";
import type { McpConfig, McpToolOptions } from "./options.ts";
import { valueOfReply } from "./reply.ts";

/** For tools that set neither `idleTimeoutMs` nor `timeoutMs`. */
const IDLE_TIMEOUT_MS = 60_000;

export const listedToolSchema = z.object({
  name: z.string().min(1),
  title: z.string().nullish(),
  description: z.string().nullish(),
  inputSchema: z.looseObject({ type: z.literal("object").default("object") }),
  outputSchema: z.looseObject({}).nullish(),
  annotations: z.looseObject({}).nullish(),
  execution: z.looseObject({}).nullish(),
});

export type ListedTool = z.output<typeof listedToolSchema>;

export const prefixOf = ({ name }: McpConfig): string => `${name}_`;

/** A server's tool as an ordinary one. */
export function toTool(listed: ListedTool, config: McpConfig, connection: McpConnection): Tool {
  const own = (Object.hasOwn(config.tools, listed.name) ? config.tools[listed.name] : {}) as McpToolOptions;
  // An option that is there but undefined must not lift what is set for the whole server.
  const { idleTimeoutMs, ...options }: McpToolOptions = { ...config.defaults, ...withoutUndefined(own) };
  const name = prefixedName(prefixOf(config), listed.name);
  const description = listed.description ?? listed.title ?? "";
  const check = checkerFor(listed.inputSchema);
  // On Windows, the SDK itself writes to a server's standard input.
  const isExact = "url" in config || process.platform !== "win32";
  const checkOutput = listed.outputSchema ? checkerFor(listed.outputSchema) : undefined;

  async function execute(args: unknown, context: ToolContext): Promise<unknown> {
    // The SDK never takes its listener off a signal, and would cancel a call that is long over.
    const controller = new AbortController();
    const unlisten = onAbort(context.signal, () => controller.abort(context.signal.reason));
    try {
      const _meta = { "troupe/idempotencyKey": context.idempotencyKey };
      const reply = await connection.call(
        { name: listed.name, arguments: marked(args) as Record<string, unknown>, _meta },
        {
          signal: controller.signal,
          timeout: idleTimeoutMs ?? options.timeoutMs ?? IDLE_TIMEOUT_MS,
          resetTimeoutOnProgress: true,
          onprogress: ({ progress, total, message }) => context.progress({ done: progress, total, message }),
        },
      );
      return valueOfReply(reply, checkOutput, options.once !== undefined);
    } finally {
      unlisten();
    }
  }

  return Object.freeze({
    ...(options as Partial<Tool>),
    kind: "tool",
    name,
    description,
    effect: options.effect ?? (config.trusted ? hintedEffect(listed) : "write"),
    scopes: [...new Set([...(config.defaults.scopes ?? []), ...(own.scopes ?? [])])],
    spec: { name, description, inputSchema: toParameters(standardised(listed.inputSchema)) },
    check: isExact ? withLongIntegers(check) : check,
    health: connection.check,
    execute,
  });
}

function hintedEffect({ annotations }: ListedTool): Effect {
  if (annotations?.readOnlyHint === true) return "read";
  return annotations?.idempotentHint === true ? "idempotent" : "write";
}
