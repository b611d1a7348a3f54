// What a chat shows that no event tells, read from a run's journal as its policies have passed it.

import { isForParentOnly, isSettledByRuntime, type Pending, type RunState, shownInput } from "../../../actors/index.ts";
import { codec } from "../../base/codec.ts";
import { passedReply, shownTextKey } from "../../features/safety/passed.ts";
import { redaction } from "../../features/safety/redaction.ts";
import type { Reply } from "../../models/model.ts";
import { replyKey } from "../../pipeline/conversation.ts";
import { stepOptionsOf } from "../../pipeline/state.ts";
import { toText } from "../../tools/result.ts";
import { idWithin, inputIdOf, questionIdOf, type UserMessage } from "./parts.ts";

/** Where a run's `metadata` has the id that the browser gave to its message. */
export const MESSAGE_ID = "chatMessageId";

export function userMessageOf(state: RunState): UserMessage {
  const given = (codec.decode(state.created.metadata) as Record<string, unknown> | undefined)?.[MESSAGE_ID];
  return {
    // A fork has its origin's metadata, and two messages must not share an id.
    id: typeof given === "string" && !state.created.forkOf ? given : inputIdOf(state.id),
    text: toText(shownInput(state, codec, redaction)).text,
    attachments: stepOptionsOf(state.created).attachments,
  };
}

export function replyOf(state: RunState, turn: number): Reply | undefined {
  const written = state.records.get(replyKey(turn));
  const passed = written && passedReply(state, turn, written);
  if (!passed) return undefined;
  // A child's own words have not been through its parent's policies.
  return { ...passed, text: isForParentOnly(state) ? "" : (state.records.get(shownTextKey(turn)) ?? passed.text) };
}

export function countReplies({ records }: RunState): number {
  let count = 0;
  while (records.has(replyKey(count + 1))) count++;
  return count;
}

/** The turn of the loop that made a call, unless it was made by a function. */
export function turnOfCall(callId: string): number | undefined {
  return /^\d+\.\d+$/.test(callId) ? Number.parseInt(callId, 10) : undefined;
}

/** The id of the part that shows an item which the client answers with a result or values. */
export function partIdOf({ id }: Pending, state: RunState): string {
  const { call = "" } = state.questions.get(id) ?? {};
  const turn = turnOfCall(call);
  const hasOwnStep = [...state.questions.values()].some(
    (asked) =>
      (asked.fromChild || asked.isWait) &&
      !isSettledByRuntime(asked.question) &&
      Number.parseInt(asked.call, 10) === turn,
  );
  return turn === undefined || hasOwnStep ? questionIdOf(state.id, id) : idWithin(state.id, call);
}

/** The id of the run to which the conversation has been handed over. */
export function successorOf(state: RunState): string | undefined {
  return state.hasChildren ? state.family.children.get(state.family.successor ?? "")?.id : undefined;
}
