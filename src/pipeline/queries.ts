import type { Message } from "../models/model.ts";
import { MAX_QUERY_CHARS, shortened } from "../search/query.ts";
import { toText } from "../tools/result.ts";
import type { PipelineState } from "./state.ts";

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
