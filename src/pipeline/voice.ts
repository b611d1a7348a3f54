import type { RunContext } from "../../actors/run-context.ts";
import type { Voice } from "../models/ask.ts";
import { restoring } from "../safety/restoring-voice.ts";
import type { AgentDefinition, PipelineState } from "./state.ts";

/** Whether something may yet rewrite or refuse the answer, so that none of it can be shown before it is whole. */
export function isGuarded(agent: AgentDefinition): boolean {
  return agent.hooks?.post !== undefined || Boolean(agent.policies?.output.length);
}

/** The way by which the model's text reaches the run's readers as it is written, if it may. */
export function voiceOf({ quiet, guard, agent }: PipelineState, context: RunContext): Voice | undefined {
  if (quiet) return undefined;
  const voice: Voice = { say: (text) => context.emit({ type: "text.delta", text }), reset: () => context.resetText() };
  return guard ? restoring(voice, guard.vault, agent.outputFormat !== undefined && !agent.parserModel) : voice;
}

/** Readers end up with the answer as it is stored, whether it was held back, rewritten or never streamed. */
export function sayTheRest(output: unknown, context: RunContext): void {
  if (typeof output !== "string" || !context.hasReaders || context.text.endsWith(output)) return;
  context.resetText();
  context.emit({ type: "text.delta", text: output });
}
