import type { RunContext } from "../../actors/index.ts";
import { filtersOf, streams } from "../features/safety/output-filters.ts";
import { restoring } from "../features/safety/restoring-voice.ts";
import { StreamGuard } from "../features/safety/stream-guard.ts";
import type { Voice } from "../models/ask.ts";
import type { AgentDefinition, PipelineState } from "./state.ts";

/** Whether something may yet rewrite or refuse the answer, so that no text can be shown as a model wrote it. */
export function isGuarded(agent: AgentDefinition): boolean {
  return agent.hooks?.post !== undefined || Boolean(agent.policies?.output.length);
}

class PlainVoice implements Voice {
  readonly #context: RunContext;

  constructor(context: RunContext) {
    this.#context = context;
  }

  say(text: string): void {
    this.#context.emit({ type: "text.delta", text });
  }

  reset(): void {
    this.#context.resetText();
  }
}

function reasoningVoice(context: RunContext): Voice {
  return {
    say: (text) => context.emit({ type: "reasoning.delta", text }),
    reset: () => context.emit({ type: "reasoning.reset" }),
  };
}

/** The way by which the model's text and reasoning reach the run's readers as they are written, if they may. */
export function voiceOf(state: PipelineState, context: RunContext): Voice | undefined {
  const { quiet, agent } = state;
  if (quiet && !(context.hasReaders && canGuardAsWritten(state))) return undefined;
  const text = guarded(new PlainVoice(context), state, agent.outputFormat !== undefined && !agent.parserModel);
  return Object.assign(text, { reasoning: guarded(reasoningVoice(context), state, false) });
}

function guarded(plain: Voice, { quiet, guard }: PipelineState, isJson: boolean): Voice {
  if (!guard) return plain;
  const voice = restoring(plain, guard.vault, isJson);
  return quiet ? new StreamGuard(filtersOf(guard.policies.output, guard.vault), voice) : voice;
}

function canGuardAsWritten({ agent, options, guard }: PipelineState): boolean {
  // Policies read the strings of a structured answer, which its JSON may spell in other ways.
  if (options.quiet || agent.hooks?.post !== undefined || agent.outputFormat) return false;
  return guard?.guardsOutput === true && guard.policies.output.every(streams);
}

/** Readers end up with the answer as it is stored, whether it was held back, rewritten or never streamed. */
export function sayTheRest(output: unknown, context: RunContext): void {
  if (typeof output !== "string" || !context.hasReaders || context.text.endsWith(output)) return;
  context.resetText();
  context.emit({ type: "text.delta", text: output });
}
