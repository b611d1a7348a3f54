import { digestOf } from "../../base/digest.ts";
import type { ContentPart, Message } from "../../models/model.ts";
import { contentOf } from "../../pipeline/conversation.ts";
import { modelOf } from "../../pipeline/select-model.ts";
import { type AgentStep, infoOf } from "../../pipeline/state.ts";
import { toText } from "../../tools/result.ts";
import { basesOf, type KnowledgeState } from "../knowledge/options.ts";
import { passagesOf } from "../knowledge/passages.ts";
import { SHOWN_KEY } from "../sessions/transcript.ts";
import { Allowance } from "./allowance.ts";
import { type ContextState, hasLayers, layer } from "./layers.ts";
import { aroundPast, placeLayers, type Shown } from "./placement.ts";

export const buildPrompt: AgentStep<ContextState> = {
  name: "build_prompt",
  derived: true,
  async run(state, context) {
    const { messages, shown } = await promptOf(state, context.run.created.at);
    if (shown && !context.run.records.has(SHOWN_KEY)) context.add({ type: "recorded", key: SHOWN_KEY, value: shown });
    return { messages };
  },
};

interface Prompt {
  readonly messages: readonly Message[];
  readonly shown?: Shown | undefined;
}

export async function promptOf(state: ContextState, startedAt = Date.now()): Promise<Prompt> {
  const { agent, settings, history, options } = state;
  const own = await instructionsOf(state);
  const format = formatInstruction(state);
  const system = own && format ? `${own}\n\n${format}` : own || format;
  const start: Message[] = system ? [{ role: "system", content: system }] : [];
  const asked = askedOf(state);
  if (!keepsLayers(state)) {
    const told = options.inputFollows ? asked.slice(0, -1) : [];
    return { messages: start.concat(aroundPast(state, earlierOf(state).concat(told)), asked.slice(told.length)) };
  }
  const allowance = new Allowance(agent.contextBudget, modelOf(state).id, settings);
  const { messages, shown } = placeLayers(state, { history, basis: await basisOf(state), startedAt, allowance });
  return { messages: start.concat(summaryOf(state), messages, asked), shown };
}

/** With `maxHistoryTurns` the start of a request moves with each turn, so keeping them would save nothing. */
function keepsLayers(state: ContextState): boolean {
  if (!state.session || state.options.conversation || state.agent.maxHistoryTurns !== undefined) return false;
  return hasLayers(state) || state.history.some(({ shown }) => shown);
}

/** A new summary has cost the cache already, so old passages go with it. */
async function basisOf({ agent, scopes, summary, services }: ContextState): Promise<string> {
  const versions = basesOf([agent as KnowledgeState["agent"]]).map((base) =>
    passagesOf(services.collections, base).version(),
  );
  return digestOf([agent.name, scopes.toSorted(), summary?.before, await Promise.all(versions)]);
}

export function instructionsOf(state: ContextState): string | undefined | Promise<string> {
  const { instructions } = state.agent;
  return typeof instructions === "function" ? instructions(infoOf(state)) : instructions;
}

/** What the run was asked, as messages, after its session's earlier turns. */
export function requestOf(state: ContextState): readonly Message[] {
  return [...earlierOf(state), ...askedOf(state)];
}

function earlierOf(state: ContextState): readonly Message[] {
  return summaryOf(state).concat(state.history.flatMap((turn) => turn.messages));
}

function summaryOf({ summary }: ContextState): Message[] {
  return summary ? [layer("summary", summary.summary)] : [];
}

function askedOf(state: ContextState): readonly Message[] {
  const { conversation, inputFollows } = state.options;
  if (conversation && !inputFollows) return conversation;
  return [...(conversation ?? []), { role: "user", content: userContent(state) }];
}

/** With a parser model, the agent's own answers in prose. */
function formatInstruction(state: ContextState): string | undefined {
  const { outputFormat, parserModel } = state.agent;
  return !outputFormat || parserModel || outputFormat.isEnforcedBy(modelOf(state))
    ? undefined
    : outputFormat.instruction;
}

export function userContent({ input, options: { attachments } }: ContextState): string | ContentPart[] {
  return contentOf(toText(input).text, attachments);
}
