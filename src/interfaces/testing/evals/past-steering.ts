import type { RunState } from "../../../../actors/index.ts";
import { INTENT_KEY } from "../../../features/planning/intent.ts";
import { PLANNED_STEERS_KEY } from "../../../features/planning/parse-intent.ts";
import { passedSteers } from "../../../features/safety/passed.ts";
import { replyKey, steersKey } from "../../../pipeline/conversation.ts";
import type { KnownSteer } from "./case-run.ts";

/**
 * How many of a stored run's steering messages had come by the time of the reply `key`, or with none before any model
 * was asked. Those that came during a request are those that the next one read.
 */
export function steersBy({ steers, records }: RunState, key?: string): number {
  if (steers.length === 0) return 0;
  const beforeLoop = records.get(steersKey(1)) ?? 0;
  if (key === undefined) return records.has(INTENT_KEY) ? (records.get(PLANNED_STEERS_KEY) ?? 0) : beforeLoop;
  if (key.startsWith("plan:")) return beforeLoop;
  if (!key.startsWith("reply:")) return 0;
  const next = Number.parseInt(key.slice("reply:".length), 10) + 1;
  // What the last turn left unread went with a handoff.
  return records.has(replyKey(next)) ? (records.get(steersKey(next)) ?? 0) : steers.length;
}

/** As its policies have passed it. */
export function steeringOf(run: RunState): KnownSteer[] {
  let reply = 0;
  return passedSteers(run).map((text, index) => {
    while (steersBy(run, replyKey(reply)) <= index) reply++;
    return { reply, text };
  });
}
