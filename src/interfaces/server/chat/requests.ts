// What the two protocols' clients send. Only the end of their messages is read: history comes from the store.

import { z } from "zod";
import { TroupeError } from "../../../../machines/error.ts";
import { identifier } from "../../../base/shapes.ts";
import { validate } from "../../../base/validate.ts";
import { type Attachment, attachmentSchema } from "../../../models/attachment.ts";
import type { UserMessage } from "../../chat/parts.ts";

/** How many turns a chat opens with, and the most that one page can have. */
export const PAGE_TURNS = 50;
const MAX_PAGE_TURNS = 200;

export const pageSchema = z.strictObject({
  limit: z.coerce.number().int().min(1).max(MAX_PAGE_TURNS).default(PAGE_TURNS),
  cursor: z.string().optional(),
});

const bytes = z.base64().transform((text) => Buffer.from(text, "base64"));

/** A data URL gives bytes, and any other is left for the provider to fetch. */
const source = z.string().transform((url, context) => {
  if (!url.startsWith("data:")) return { url };
  const { data } = bytes.safeParse(/^[^,]*;base64,(.*)$/s.exec(url)?.[1]);
  if (!data) context.addIssue({ code: "custom", message: "must hold base64" });
  return { data };
});

function attachment<Schema extends z.ZodType>(schema: Schema, map: (given: z.output<Schema>) => unknown) {
  return schema.transform(map).pipe(attachmentSchema);
}

const text = z.object({ text: z.string() }).transform((part) => part.text);

const uiFile = attachment(
  z.object({ mediaType: z.string(), filename: z.string().optional(), url: source }),
  ({ mediaType, filename, url }) => ({ mediaType, name: filename || undefined, ...url }),
);

const agUiFile = attachment(
  z.object({
    type: z.enum(["image", "document", "audio", "video"]),
    source: z.discriminatedUnion("type", [
      z.object({ type: z.literal("data"), value: bytes, mimeType: z.string() }),
      z.object({ type: z.literal("url"), value: source, mimeType: z.string().optional() }),
    ]),
  }),
  // The provider fetches a URL and learns the real type. All that matters here is whether it is an image.
  ({ type, source: given }) => ({
    mediaType: given.mimeType ?? (type === "image" ? "image/jpeg" : "application/pdf"),
    ...(given.type === "data" ? { data: given.value } : given.value),
  }),
);

const uiPart = z.looseObject({
  type: z.string(),
  toolCallId: z.string().optional(),
  state: z.string().optional(),
  errorText: z.string().optional(),
  approval: z.object({ id: z.string(), approved: z.boolean().optional(), reason: z.string().optional() }).optional(),
});

export type UiPart = z.output<typeof uiPart>;

export const uiRequestSchema = z.object({
  id: identifier,
  messages: z
    .array(z.object({ id: identifier, role: z.enum(["user", "assistant", "system"]), parts: z.array(uiPart) }))
    .min(1),
  trigger: z.enum(["submit-message", "regenerate-message"]).optional(),
  messageId: z.string().optional(),
});

export const agUiRequestSchema = z.object({
  threadId: identifier,
  runId: z.string(),
  messages: z.array(
    z.looseObject({
      id: z.string().min(1),
      role: z.string(),
      toolCallId: z.string().optional(),
      error: z.string().optional(),
    }),
  ),
  resume: z
    .array(
      z.object({ interruptId: z.string(), status: z.enum(["resolved", "cancelled"]), payload: z.unknown().optional() }),
    )
    .optional(),
  forwardedProps: z.object({ regenerate: z.boolean().optional() }).nullish(),
});

export const approvalSchema = z
  .object({ approved: z.boolean(), reason: z.string().optional(), editedArgs: z.unknown().optional() })
  .transform(({ approved, reason, editedArgs: args }) =>
    approved
      ? { approve: true as const, ...(args !== undefined && { args }) }
      : { approve: false as const, ...(reason !== undefined && { reason }) },
  );

export function fromUiMessage(id: string, parts: readonly UiPart[], where: string): UserMessage {
  const read = parts.flatMap((part, index) => {
    const schema = { text, file: uiFile }[part.type as "text" | "file"];
    return part.type === "text" || part.type === "file" ? [check(schema, part, `${where}.parts[${index}]`)] : [];
  });
  return toUserMessage(id, read, `${where}.parts`);
}

export function fromAgUiMessage(id: string, content: unknown, where: string): UserMessage {
  const at = `${where}.content`;
  const parts = check(
    z.union([z.string(), z.array(z.looseObject({}))], "must be text, or a list of parts"),
    content,
    at,
  );
  const read =
    typeof parts === "string"
      ? [parts]
      : parts.map((part, index) => check(part.type === "text" ? text : agUiFile, part, `${at}[${index}]`));
  return toUserMessage(id, read, at);
}

export function check<Schema extends z.ZodType>(schema: Schema, value: unknown, field: string): z.output<Schema> {
  return validate(schema, value, "INVALID_REQUEST", `The request's ${field}`);
}

function toUserMessage(id: string, parts: readonly (string | Attachment)[], field: string): UserMessage {
  const attachments = parts.filter((part) => typeof part !== "string");
  const said = parts.filter((part) => typeof part === "string").join("\n");
  if (said === "" && attachments.length === 0)
    throw new TroupeError("INVALID_REQUEST", `The request's ${field} must have text or a file.`);
  return { id, text: said, attachments: attachments.length > 0 ? attachments : undefined };
}
