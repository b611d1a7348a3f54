// The AI SDK's tools as ordinary ones. They are read by their shape, so none of its packages is needed.

import type { z } from "zod";
import { messageOf, TroupeError } from "../../machines/error.ts";
import type { SchemaIssue } from "../base/validate.ts";
import type { Attachment } from "../models/attachment.ts";
import { type CheckedArgs, isPlainObject, type JsonSchema, toParameters, withoutNulls } from "./schema.ts";
import { type Tool, type ToolContext, type ToolOptions, tool, toolOptionsSchema } from "./tool.ts";

export type OwnOptions = Omit<
  ToolOptions<never, never>,
  "name" | "description" | "inputSchema" | "execute" | "needsApproval"
>;

/** Tools of AI SDK 5, 6 or 7, by name. Each may also have options of `tool()`, such as `effect`. */
export type AiSdkTools = Readonly<
  Record<string, OwnOptions & Partial<Record<"type" | "inputSchema" | "id" | "args", unknown>>>
>;

interface AiSdkTool {
  readonly type?: string;
  readonly description?: string | ((options: object) => string);
  readonly inputSchema?: Schema | (() => Schema);
  readonly needsApproval?: boolean | ((input: unknown, options: object) => boolean | Promise<boolean>);
  readonly providerOptions?: object;
  execute?(input: unknown, options: object): unknown;
  toModelOutput?(options: object): ModelOutput | Promise<ModelOutput>;
  // Only on a tool that a provider defines.
  readonly id: string;
  readonly args?: Readonly<Record<string, unknown>>;
  readonly isProviderExecuted?: boolean;
}

/** The AI SDK's own kind of schema, or a Standard Schema. */
interface Schema {
  readonly jsonSchema?: unknown;
  validate?(value: unknown): Promise<{ success: boolean; value?: unknown; error?: { issues?: SchemaIssue[] } }>;
  readonly "~standard"?: { validate: Tool["check"]; readonly jsonSchema?: { input(options: object): unknown } };
}

interface ModelOutput {
  readonly type: string;
  readonly value?: unknown;
}

export function isAiSdkTools(value: unknown): value is AiSdkTools {
  const isTool = (item: unknown): boolean => isPlainObject(item) && ("inputSchema" in item || isProviders(item));
  return isPlainObject(value) && Object.values(value).every(isTool);
}

function isProviders({ type }: { readonly type?: unknown }): boolean {
  return type === "provider" || type === "provider-defined";
}

export function fromAiSdk(tools: AiSdkTools): Tool[] {
  return Object.entries(tools).map(([name, given]) => toTool(name, given as AiSdkTool));
}

function toTool(name: string, given: AiSdkTool): Tool {
  const { description, needsApproval, execute, providerOptions } = given;
  const provider = isProviders(given)
    ? { id: given.id, args: given.args ?? {}, runsIt: given.isProviderExecuted ?? !execute }
    : undefined;
  if (provider?.runsIt && needsApproval) {
    const advice = "Give it to a sub-agent, and call that from a tool that needs approval";
    throw new TroupeError("INVALID_DEFINITION", `Tool "${name}": its provider runs it without asking. ${advice}.`);
  }
  const schema =
    typeof given.inputSchema === "function" && !("~standard" in given.inputSchema)
      ? given.inputSchema()
      : (given.inputSchema as Schema | undefined);
  const isZod = schema === undefined || "_zod" in schema;
  const made = tool<unknown>({
    alwaysOffered: provider && true,
    ...Object.fromEntries(Object.entries(given).filter(([key]) => key in toolOptionsSchema.shape)),
    name,
    description: typeof description === "function" ? description({ context: {} }) : description,
    inputSchema: isZod ? (schema as z.ZodType | undefined) : undefined,
    needsApproval:
      typeof needsApproval === "function" ? (args, context) => needsApproval(args, optionsOf(context)) : needsApproval,
    execute: execute && ((args, context) => run(given, args, context)),
    external: (given as { external?: boolean | "client" }).external ?? !execute,
  });
  const json = isZod ? undefined : jsonSchemaOf(schema, name);
  return Object.freeze({
    ...made,
    spec: {
      ...made.spec,
      ...(json && { inputSchema: toParameters(json) }),
      ...(provider && { provider }),
      ...(providerOptions && { providerOptions }),
    },
    check: json ? checkerOf(schema as Schema, json) : made.check,
  });
}

function jsonSchemaOf(schema: Schema, name: string): JsonSchema {
  const json = schema.jsonSchema ?? schema["~standard"]?.jsonSchema?.input({ target: "draft-07" });
  if (isPlainObject(json)) return json;
  const advice = "Use zod 4, or wrap it in the AI SDK's zodSchema() or jsonSchema(), with no promise";
  throw new TroupeError("INVALID_DEFINITION", `Tool "${name}": its inputSchema gives no JSON Schema. ${advice}.`);
}

/** The AI SDK lets anything through a bare JSON Schema. Here arguments are always checked. */
function checkerOf(schema: Schema, json: JsonSchema): Tool["check"] {
  let check: Tool["check"] | undefined;
  return async (args): Promise<CheckedArgs> => {
    if (schema["~standard"]) return schema["~standard"].validate(withoutNulls(args, json));
    if (schema.validate) {
      const { success, value, error } = await schema.validate(withoutNulls(args, json));
      return success ? { value } : { issues: error?.issues ?? [{ message: messageOf(error) }] };
    }
    check ??= (await import("./json-check.ts")).checkerFor(json);
    return check(args);
  };
}

function optionsOf(context: ToolContext): object {
  const { idempotencyKey: toolCallId, signal: abortSignal, dependencies } = context;
  return { toolCallId, abortSignal, messages: [], experimental_context: dependencies, context: dependencies };
}

async function run(given: AiSdkTool, input: unknown, context: ToolContext): Promise<unknown> {
  let output = await given.execute?.(input, optionsOf(context));
  // Of a generator's values, the last is the result.
  if (Symbol.asyncIterator in Object(output)) for await (output of output as AsyncIterable<unknown>);
  if (!given.toModelOutput) return output;
  try {
    return fromModelOutput(await given.toModelOutput({ toolCallId: context.idempotencyKey, input, output }));
  } catch (error) {
    return `The call finished, so do not repeat it, but its result cannot be shown: ${messageOf(error)}`;
  }
}

function fromModelOutput({ type, value }: ModelOutput): unknown {
  if (type === "content") return (value as Record<string, unknown>[]).map((part) => part.text ?? toFile(part) ?? part);
  return type.startsWith("error") ? { error: value } : value;
}

/** Version 7 wraps a file's bytes or URL in an object. */
function toFile(part: Record<string, unknown>): (Attachment & { type: "attachment" }) | undefined {
  const { data, url } = isPlainObject(part.data) ? part.data : part;
  const mediaType = (part.mediaType ?? (part.type === "image-url" ? "image/*" : "")) as string;
  const file = { type: "attachment", mediaType, name: part.filename as string | undefined } as const;
  if (url) return { ...file, url: String(url) };
  const bytes = typeof data === "string" ? Buffer.from(data, "base64") : data;
  return bytes instanceof Uint8Array ? { ...file, data: bytes } : undefined;
}
