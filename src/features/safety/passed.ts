// What a run's policies have passed, as its journal has it. None of this needs the agent's code.

import { type Encoded, isUnderPolicies, type RunState } from "../../../actors/index.ts";
import { codec } from "../../base/codec.ts";
import type { Reply } from "../../models/model.ts";

export function steerKey(index: number): string {
  return `policy:steer:${index}`;
}

export function replyKey(turn: number): string {
  return `policy:reply:${turn}`;
}

/** The record of a child's answer as history keeps it, where the output policies have changed it. */
export function childAnswerKey(call: string): string {
  return `policy:child:${call}`;
}

/** The steering messages that a model may read. */
export function steersOf(run: RunState): readonly string[] {
  if (run.steers.length === 0 || !isUnderPolicies(run)) return run.steers;
  const passed: string[] = [];
  while (run.records.has(steerKey(passed.length))) passed.push(run.records.get(steerKey(passed.length)) as string);
  return passed;
}

/** A reply that makes calls, as later turns may see it. Policies do not read reasoning, so it has none. */
export function passedReply(run: RunState, turn: number, reply: Reply): Reply {
  if (!isUnderPolicies(run)) return reply;
  const passed = codec.decode(run.records.get(replyKey(turn)) as Encoded | undefined) as Partial<Reply> | undefined;
  return { text: "", toolCalls: [], finishReason: reply.finishReason, ...passed };
}
