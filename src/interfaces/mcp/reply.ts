import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { tellsOfLoss } from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import { describeIssues } from "../../base/validate.ts";
import { toText } from "../../tools/result.ts";
import type { CheckedArgs } from "../../tools/schema.ts";
import { unmarked } from "./long-integers.ts";

/** Looser than the SDK's: a kind of content that we do not know is no reason to lose the result of a write. */
export const replySchema = z.object({
  content: z.array(z.looseObject({ type: z.string() })).nullish(),
  structuredContent: z.unknown().optional(),
  isError: z.boolean().nullish(),
});

export type ToolReply = z.output<typeof replySchema>;
type ReplyPart = Readonly<Record<string, unknown>>;

/** A reply as an ordinary tool would return or throw it. */
export function valueOfReply(
  reply: ToolReply,
  checkOutput: ((value: unknown) => CheckedArgs) | undefined,
  isOnce: boolean,
): unknown {
  const value = contentOf(reply);
  if (reply.isError) throw errorOf(value ? toText(value).text : "The tool failed, and did not say why.", isOnce);
  const issues = checkOutput?.(unmarked(reply.structuredContent ?? null, Number)).issues;
  if (!issues) return value;
  // Not an error: the call has happened, and a model that reads of a failure makes it again.
  const fault = `its result does not match the tool's output schema (${describeIssues(issues)})`;
  const notice = `The call finished, so do not repeat it, but ${fault}:`;
  // Parts stay parts, since there may be images among them.
  return Array.isArray(value) ? [notice, ...value] : `${notice}\n${toText(value).text}`;
}

/** `isError` covers whatever a server's code throws, even after its effect. So it never frees a `once` key. */
function errorOf(message: string, isOnce: boolean): Error {
  return isOnce || tellsOfLoss(message) ? new Error(message) : new TroupeError("TOOL_FAILED", message);
}

function contentOf({ content, structuredContent }: ToolReply): unknown {
  if (!content?.length) return unmarked(structuredContent, BigInt) ?? undefined;
  if (content.some(({ type }) => type !== "text")) return (unmarked(content, BigInt) as ReplyPart[]).map(toPart);
  const text = content.map((part) => part.text).join("\n");
  return !structuredContent || repeats(text, unmarked(structuredContent, Number))
    ? text
    : `${text}\n${JSON.stringify(unmarked(structuredContent, String))}`;
}

/** Whether the text and the structure say the same: the text is its JSON, or the structure only wraps the text. */
function repeats(text: string, structure: unknown): boolean {
  if (isDeepStrictEqual(Object.values(structure as object), [text])) return true;
  try {
    return isDeepStrictEqual(JSON.parse(text), structure);
  } catch {
    return false;
  }
}

/** Base64 becomes bytes, which hooks and the journal get whole, and the model as files. */
function toPart({ annotations, _meta, icons, resource, data, blob, ...rest }: ReplyPart): ReplyPart {
  if (resource) return { ...rest, ...toPart(resource as ReplyPart) };
  const binary = data ?? blob;
  return { ...rest, data: typeof binary === "string" ? new Uint8Array(Buffer.from(binary, "base64")) : binary };
}
