import { layer, messagesOf } from "../memory/short-term/layers.ts";
import type { ContentPart, Message } from "../models/model.ts";
import { toText } from "../tools/result.ts";
import { contentOf } from "./conversation.ts";
import { modelOf } from "./select-model.ts";
import { type AgentStep, infoOf, type PipelineState } from "./state.ts";

export const buildPrompt: AgentStep = {
  name: "build_prompt",
  derived: true,
  run: async (state) => ({ messages: await promptOf(state) }),
};

export async function promptOf(state: PipelineState): Promise<readonly Message[]> {
  const own = await instructionsOf(state);
  const format = formatInstruction(state);
  const system = own && format ? `${own}\n\n${format}` : own || format;
  const messages: Message[] = system ? [{ role: "system", content: system }] : [];
  return messages.concat(messagesOf(state, earlierOf(state)), askedOf(state));
}

export function instructionsOf(state: PipelineState): string | undefined | Promise<string> {
  const { instructions } = state.agent;
  return typeof instructions === "function" ? instructions(infoOf(state)) : instructions;
}

/** What the run was asked, as messages, after its session's earlier turns. */
export function requestOf(state: PipelineState): readonly Message[] {
  return [...earlierOf(state), ...askedOf(state)];
}

function earlierOf({ summary, history }: PipelineState): readonly Message[] {
  const messages = history.flatMap((turn) => turn.messages);
  return summary ? [layer("summary", summary.summary), ...messages] : messages;
}

function askedOf(state: PipelineState): readonly Message[] {
  const { conversation, inputFollows } = state.options;
  if (conversation && !inputFollows) return conversation;
  return [...(conversation ?? []), { role: "user", content: userContent(state) }];
}

/** With a parser model, the agent's own answers in prose. */
function formatInstruction(state: PipelineState): string | undefined {
  const { outputFormat, parserModel } = state.agent;
  return !outputFormat || parserModel || outputFormat.isEnforcedBy(modelOf(state))
    ? undefined
    : outputFormat.instruction;
}

export function userContent({ input, options: { attachments } }: PipelineState): string | ContentPart[] {
  return contentOf(toText(input).text, attachments);
}
