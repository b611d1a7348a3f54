import type { Encoded } from "./entries.ts";
import type { RunState } from "./run-state.ts";

/** What it takes to tell a call's repeats. A journal has all of it, so no agent's code is needed. */
export interface Likeness {
  readonly tool: string;
  readonly args: Encoded;
  /** Fingerprints that stand in for that of `args`, where the schema or a person has added to those. */
  readonly prints?: readonly string[] | undefined;
  readonly isTask?: boolean | undefined;
}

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
