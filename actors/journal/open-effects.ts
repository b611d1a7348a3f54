import type { Likeness } from "../effects/fingerprint.ts";
import type { RunState } from "./run-state.ts";

/** A call that may have had its effect, and has no outcome. */
export interface OpenEffect extends Likeness {
  readonly call: string;
  readonly owner?: string | undefined;
}

/** Those that were started, and the external ones that were handed out. */
export function openEffects({ calls, questions }: RunState): OpenEffect[] {
  const effects: OpenEffect[] = [];
  for (const [call, { tool, open }] of calls) if (open && open.effect !== "read") effects.push({ call, tool, ...open });
  for (const { call, question, answer, fromChild } of questions.values()) {
    if (question.kind !== "external" || question.effect === "read" || answer !== undefined || fromChild) continue;
    effects.push({ call, tool: question.tool, args: question.args, prints: question.prints });
  }
  return effects;
}
