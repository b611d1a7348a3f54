import type { CallResult, RecordKey } from "../../actors/index.ts";
import { messageOf } from "../../machines/error.ts";
import { isTooDeep, MAX_NESTING } from "../base/codec.ts";
import type { Attachment } from "../models/attachment.ts";
import type { ContentPart, Message, Reply, ToolCall } from "../models/model.ts";
import { MAX_QUERY_CHARS, shortened } from "../search/query.ts";
import { attachmentsOf, toText } from "../tools/result.ts";
import { faultInNumbers } from "../tools/schema.ts";
import type { PipelineState } from "./state.ts";

export function contentOf(text: string, attachments: readonly Attachment[] | undefined): string | ContentPart[] {
  if (!attachments) return text;
  const parts = attachments.map((attachment): ContentPart => ({ type: "attachment", ...attachment }));
  // Some providers refuse an empty text part.
  return text ? [{ type: "text", text }, ...parts] : parts;
}

export function parseArguments(call: ToolCall): { json: string; args: unknown; fault?: string } {
  const json = call.arguments.trim() === "" ? "{}" : call.arguments;
  try {
    const args: unknown = JSON.parse(json);
    const fault = isTooDeep(args, json)
      ? `its arguments are nested more than ${MAX_NESTING} levels deep`
      : faultInNumbers(json);
    // The history would show the number rounded, for the model to copy.
    return fault ? { json: "{}", args: {}, fault: `The call has not been run: ${fault}.` } : { json, args };
  } catch (error) {
    // Arguments are never repaired. Providers refuse broken JSON in a history, so it holds an empty object instead.
    return { json: "{}", args: {}, fault: `The arguments are not valid JSON: ${messageOf(error)}` };
  }
}

/** A reply and its results join the conversation together, so every call in it has exactly one result. */
export function addTurn(
  messages: Message[],
  reply: Reply,
  requests: readonly { readonly json: string }[],
  results: readonly CallResult[],
): void {
  const toolCalls = reply.toolCalls.map(({ id, name }, index) => ({
    id,
    name,
    arguments: requests[index]?.json ?? "{}",
  }));
  messages.push(toMessage(reply, toolCalls));
  for (const [index, { id, name }] of toolCalls.entries()) {
    const result = results[index] as CallResult;
    const content = result.note === undefined ? result.content : `${result.content}\n[${result.note}]`;
    const message: Message = { role: "tool", toolCallId: id, name, content };
    const attachments = attachmentsOf(result);
    messages.push(result.isError ? { ...message, isError: true } : attachments ? { ...message, attachments } : message);
  }
}

export function toMessage({ text, reasoning, opaque }: Reply, toolCalls?: readonly ToolCall[]): Message {
  const message: Message = toolCalls
    ? { role: "assistant", content: text, toolCalls }
    : { role: "assistant", content: text };
  return reasoning || opaque ? { ...message, reasoning, opaque } : message;
}

/** The record of the loop's reply in a turn. */
export function replyKey(turn: number): RecordKey<Reply> {
  return `reply:${turn}`;
}

/** The record of how many steering messages had been read before a turn. */
export function steersKey(turn: number): RecordKey<number> {
  return `steers:${turn}`;
}

/** How many earlier turns each further query takes in. */
const LOOK_BACK = [1, 3];

/** The turns before the run's input, oldest first: its session's, and those handed to it. */
export function turnsBefore({ earlierTurns, options }: PipelineState): (readonly Message[])[] {
  const told: Message[][] = [];
  for (const message of options.conversation ?? []) {
    if (message.role === "user" || told.length === 0) told.push([]);
    told.at(-1)?.push(message);
  }
  return [...earlierTurns, ...told];
}

/** What the user or the assistant said in a message. */
export function saidIn({ role, content }: Message): string {
  if (role !== "user" && role !== "assistant") return "";
  if (typeof content === "string") return content;
  return content.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
}

/**
 * What to search with, the most important first. "How much is it?" needs the turns before it, and a new subject would
 * drown in them, so the input comes alone and then with more and more of the conversation.
 */
export function queriesOf(state: PipelineState): string[] {
  const input = toText(state.input).text;
  const turns = turnsBefore(state);
  const wider = LOOK_BACK.map((count) => {
    const said = turns.slice(-count).flatMap((messages) => messages.map(saidIn));
    const texts = [...said.filter((text) => text !== "" && text !== input), input];
    const share = MAX_QUERY_CHARS / texts.length - 2;
    return texts.length === 1 ? input : texts.map((text) => shortened(text, Math.max(share, 0))).join("\n");
  });
  return [...new Set([input, ...wider])];
}
