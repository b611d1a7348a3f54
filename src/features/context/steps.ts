import { recorded, type SessionLog } from "../../../actors/index.ts";
import { digestOf } from "../../base/digest.ts";
import { askModel } from "../../models/ask.ts";
import type { ContentPart, Message, Model } from "../../models/model.ts";
import { contentOf } from "../../pipeline/conversation.ts";
import { modelOf } from "../../pipeline/select.ts";
import { type AgentStep, infoOf, type Middleware } from "../../pipeline/state.ts";
import { toText } from "../../tools/result.ts";
import { save } from "../sessions/steps.ts";
import { SHOWN_KEY } from "../sessions/transcript.ts";
import { Allowance, type Correction, Fit, forNextTurn } from "./fit.ts";
import { type ContextState, type Layers, layer } from "./layers.ts";
import { cited, placeLayers, type Shown } from "./placement.ts";
import { type Summarising, summariseIfDue } from "./summariser.ts";

export const buildPrompt: AgentStep<ContextState> = {
  name: "build_prompt",
  derived: true,
  async run(state, context) {
    // A replay's store has no knowledge bases, from whose versions the basis is made.
    const past = context.sandbox?.past?.stateOf(context.run);
    const basis = past && ((past.records.get(SHOWN_KEY) ?? state.history.findLast(hasShown)?.shown) as Shown)?.basis;
    const { messages, shown } = await promptOf(state, context.run.created.at, basis);
    if (shown && !context.run.records.has(SHOWN_KEY)) context.add(recorded(SHOWN_KEY, shown));
    return { messages };
  },
};

interface Prompt {
  readonly messages: readonly Message[];
  readonly shown?: Shown | undefined;
}

async function promptOf(state: ContextState, startedAt = Date.now(), knownBasis?: string): Promise<Prompt> {
  const { agent, settings, history, options } = state;
  const own = await instructionsOf(state);
  const format = formatInstruction(state);
  const system = own && format ? `${own}\n\n${format}` : own || format;
  const start: Message[] = system ? [{ role: "system", content: system }] : [];
  const asked = askedOf(state);
  if (!keepsLayers(state)) {
    const given = options.inputFollows ? asked.slice(0, -1) : [];
    return { messages: start.concat(aroundPast(state, earlierOf(state).concat(given)), asked.slice(given.length)) };
  }
  const allowance = new Allowance(agent.contextBudget, modelOf(state).id, settings);
  const basis = knownBasis ?? (await basisOf(state));
  const { messages, shown } = placeLayers(state, { history, basis, startedAt, allowance });
  return { messages: start.concat(summaryOf(state), messages, asked), shown };
}

/** Whether earlier turns' layers stay in place. Not with `maxHistoryTurns`, where a request's start moves anyway. */
function keepsLayers(state: ContextState): boolean {
  if (!state.session || state.options.conversation || state.agent.maxHistoryTurns !== undefined) return false;
  return hasLayers(state) || state.history.some(hasShown);
}

function hasShown({ shown }: ContextState["history"][number]): boolean {
  return shown !== undefined;
}

/** Earlier turns' passages are dropped when this changes. It covers the summary, which loses the cache anyway. */
async function basisOf({ agent, tenantId, scopes, summary, services }: ContextState): Promise<string> {
  const versions = (await agent.passageVersions?.(services.collections, { tenantId })) ?? [];
  return digestOf([agent.name, scopes.toSorted(), summary?.before, versions]);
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

/** What each session's latest turn in this process learned of its model, so that the next need not learn it again. */
const corrections = new WeakMap<SessionLog, { readonly modelId: string; readonly correction: Correction }>();

export type FittedState = ContextState & Summarising & { readonly fit: Fit | undefined };

export const fitContext: AgentStep<FittedState> = {
  name: "fit_context",
  derived: true,
  run(state, context) {
    const { session, agent } = state;
    const model = modelOf(state);
    const fit = fitFor(state, model);
    if (session) {
      // Once the turn is over, so that a summary takes none of the model's limits from it.
      context.onStop(() => {
        fit.recallCorrection(context, model);
        corrections.set(session, { modelId: model.id, correction: forNextTurn(fit.allowance.correction) });
        if (agent.maxHistoryTurns === undefined) summariseIfDue(state, model, fit.allowance, context);
      });
    }
    return { fit };
  },
};

function fitFor(state: ContextState, { id }: Model): Fit {
  const { agent, settings, session, history, options } = state;
  const known = session && corrections.get(session);
  const correction = known?.modelId === id ? known.correction : undefined;
  const allowance = new Allowance(agent.contextBudget, id, settings, correction);
  return new Fit(agent.name, allowance, earlierTurnsOf(history, options));
}

/** In a conversation that has been handed over, each message of the user's begins a turn, and the last is the current one. */
function earlierTurnsOf(
  history: ContextState["history"],
  { conversation, inputFollows }: ContextState["options"],
): (readonly Message[])[] {
  if (!conversation) return history.map(({ messages }) => messages);
  const starts = conversation.flatMap(({ role }, index) => (role === "user" || index === 0 ? [index] : []));
  if (inputFollows) starts.push(conversation.length);
  return starts.slice(1).map((end, index) => conversation.slice(starts[index], end));
}

/** Every run starts with this. One that has built no prompt, as on a cache hit, has not come to `fit_context`. */
export const contextMiddleware: Middleware = {
  prompt: async (state: FittedState) => (await promptOf(state)).messages,
  asker(state: FittedState, model) {
    // An agent whose `fit_context` step has been removed sends its requests as they are.
    const fit = model && (state.fit || state.messages.length === 0) ? fitFor(state, model) : state.fit;
    return fit ? fit.ask.bind(fit) : askModel;
  },
};

/** In `save`, after the last model call, a summary's usage cannot take the turn over its budget. */
export const saveWithSummary: AgentStep<Parameters<typeof save.run>[0] & Summarising> = {
  ...save,
  async run(state, context) {
    await state.services.summariser.report(state.session as SessionLog, context);
    return save.run(state, context);
  },
};

/** For turns that keep nothing of what they were shown: what changes least comes first. */
function aroundPast(layers: Layers, past: readonly Message[]): readonly Message[] {
  if (!hasLayers(layers)) return past;
  const { profile, learnings = [], recalled, passages } = layers;
  return [
    ...(profile ? [layer("profile", profile)] : []),
    ...(learnings.length > 0 ? [layer("learnings", learnings)] : []),
    ...past,
    ...(recalled.length > 0 ? [layer("recalled", recalled, past.length > 0)] : []),
    ...(passages.length > 0 ? [layer("passages", cited(passages), past.length > 0)] : []),
  ];
}

function hasLayers({ profile, learnings = [], recalled, passages }: Layers): boolean {
  return Boolean(profile) || learnings.length + recalled.length + passages.length > 0;
}
