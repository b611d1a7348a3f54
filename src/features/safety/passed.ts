// What a run's policies have passed, as its journal has it. None of this needs the agent's code.

import type { Encoded, RecordKey, RunState } from "../../../actors/index.ts";
import { codec } from "../../base/codec.ts";
import type { Reply } from "../../models/model.ts";
import { isUnderPolicies } from "./redaction.ts";

export function steerKey(index: number): RecordKey<Encoded<string>> {
  return `policy:steer:${index}`;
}

export function passedReplyKey(turn: number): RecordKey<Encoded<Pick<Reply, "text" | "toolCalls">>> {
  return `policy:reply:${turn}`;
}

/** The record of a reply's text as readers get it, where it has placeholders. */
export function shownTextKey(turn: number): RecordKey<string> {
  return `policy:shown:${turn}`;
}

/** The record of a child's answer as history keeps it, where the output policies have changed it. */
export function childAnswerKey(call: string): RecordKey<string> {
  return `policy:child:${call}`;
}

/** The steering messages that a model may read. */
export function passedSteers(run: RunState): readonly string[] {
  if (run.steers.length === 0 || !isUnderPolicies(run)) return run.steers;
  const passed: string[] = [];
  for (;;) {
    const steer = codec.decode(run.records.get(steerKey(passed.length)));
    if (steer === undefined) return passed;
    passed.push(steer);
  }
}

/** A reply that makes calls, as later turns may see it. Policies do not read reasoning, so it has none. */
export function passedReply(run: RunState, turn: number, reply: Reply): Reply {
  if (!isUnderPolicies(run)) return reply;
  const passed = codec.decode(run.records.get(passedReplyKey(turn)));
  return { text: "", toolCalls: [], finishReason: reply.finishReason, ...passed };
}
