import { z } from "zod";
import { text } from "./chat-payload.ts";
import { usagePayload } from "./usage.ts";

// Items are loose, because they go back to the provider with every field that it gave them.

const parts = z.array(z.looseObject({ text, refusal: text })).nullish();

const item = z.looseObject({
  type: z.string(),
  status: text,
  content: parts,
  summary: parts,
  call_id: text,
  name: text,
  arguments: text,
});

export const responseBody = z.object({
  status: text,
  error: z.unknown().optional(),
  incomplete_details: z.object({ reason: text }).nullish(),
  output: z.array(item).nullish(),
  usage: usagePayload.nullish(),
  service_tier: text,
});

export const textDelta = z.object({ delta: z.string() });
export const itemDone = z.object({ item });
export const lastEvent = z.object({ response: responseBody });

export type OutputItem = z.output<typeof item>;
export type ResponseBody = z.output<typeof responseBody>;

/** The text, or the refusal, of a reply's messages. */
export function messageTextOf(items: readonly OutputItem[], field: "text" | "refusal" = "text"): string {
  const content = items.flatMap((item) => (item.type === "message" ? (item.content ?? []) : []));
  return content.map((part) => part[field]).join("");
}
