import { readFile, stat } from "node:fs/promises";
import { basename } from "node:path";
import type { z } from "zod";
import { type ErrorCode, messageOf, TroupeError } from "../../../../machines/error.ts";
import type { Runnable } from "../../../base/runnable.ts";
import { describeIssues } from "../../../base/validate.ts";
import type { Attachment } from "../../../models/attachment.ts";
import { faultInNumbers, type JsonSchema, toJsonSchema } from "../../../tools/schema.ts";

/** Reads a run's input from standard input, without the line ending that `echo` and editors put last. */
export async function readInput(maxBytes: number): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of process.stdin.isTTY ? [] : process.stdin) {
    bytes += chunk.length;
    if (bytes > maxBytes)
      throw new TroupeError("INVALID_OPTION", `Standard input is over the maxInputBytes of ${maxBytes}.`);
    chunks.push(chunk);
  }
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks)).replace(/\r?\n$/, "");
  } catch (cause) {
    throw new TroupeError("INVALID_OPTION", "Standard input is not UTF-8 text. Convert it to UTF-8.", { cause });
  }
}

export function parseJson(text: string, what: string, code: ErrorCode = "INVALID_ANSWER"): unknown {
  const fault = faultInNumbers(text);
  if (fault) throw new TroupeError(code, `${what}: ${fault}.`);
  try {
    return JSON.parse(text);
  } catch (cause) {
    throw new TroupeError(code, `${what} must be JSON: ${(cause as Error).message}`, { cause });
  }
}

/** Checks the options of a query, and names one that is at fault by its flag: `tenantId` is `--tenant`. */
export function parseQuery<Schema extends z.ZodType>(schema: Schema, options: object): z.output<Schema> {
  const result = schema.safeParse(options);
  if (result.success) return result.data;
  const toFlag = (name: PropertyKey): string => `--${String(name).replace(/Id$/, "")}`;
  const issues = result.error.issues.map(({ message, path }) => ({ message, path: path.slice(0, 1).map(toFlag) }));
  throw new TroupeError("INVALID_OPTION", `${describeIssues(issues)}.`);
}

/** The text is the input itself, unless the `inputSchema` takes no string: then it is read as JSON. */
export function parseInput({ name, inputSchema }: Runnable, text: string): unknown {
  if (!inputSchema) return text;
  const schema = toJsonSchema(inputSchema);
  const members = (schema.anyOf ?? schema.oneOf ?? [schema]) as JsonSchema[];
  const takesText = members.some(({ type = "string" }) => [type].flat().includes("string"));
  return takesText ? text : parseJson(text, `The input of "${name}"`, "INVALID_OPTION");
}

/** Reads one `--attach`: a file or a URL, whose extension gives its media type. */
export async function readAttachment(source: string, maxBytes: number): Promise<Attachment> {
  const { default: mime } = await import("mime");
  try {
    const url = /^https?:\/\//i.test(source) ? new URL(source) : undefined;
    const name = basename(url?.pathname ?? source);
    const mediaType = name.includes(".") && mime.getType(name);
    if (!mediaType) throw new Error("its name must end in a known extension, such as .png or .pdf");
    if (url) return { url: source, mediaType };
    if ((await stat(source)).size > maxBytes) throw new Error(`it is over the maxInputBytes of ${maxBytes}`);
    return { data: await readFile(source), mediaType, name };
  } catch (cause) {
    throw new TroupeError("INVALID_OPTION", `Cannot attach ${source}: ${messageOf(cause)}.`, { cause });
  }
}
