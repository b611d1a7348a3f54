import { childRunId, type RecordKey, type RunContext, type RunState, recorded } from "../../../actors/index.ts";
import type { Candidate, MemoryKind } from "./memory.ts";

/** What the model asked for with its tools. Like all else, it is done only once the run has succeeded. */
export type Wish = { readonly remember: Candidate } | { readonly forget: string };

/** What a run leaves in its journal for its follow-up. */
export interface Handover {
  /** Of the follow-ups that a run has made, only the latest has any work. */
  readonly followUp: string;
  readonly said: readonly string[];
  /** The assistant's last words before the run, to which "yes" or "always do that" may refer. */
  readonly before?: string | undefined;
  /** What the run's tools gave. */
  readonly results?: readonly { readonly tool: string; readonly result: string }[];
  readonly answer: string | undefined;
  readonly found: readonly Candidate[];
  /** The kinds that the follow-up has yet to look for. */
  readonly toExtract?: readonly MemoryKind[];
  readonly wishes: readonly Wish[];
}

export const HANDOVER_KEY: RecordKey<Handover> = "memory:handover";
const WISH_PREFIX = "memory:wish:";

export function noteWish(context: RunContext, call: string, wish: Wish): void {
  context.add(recorded(WISH_PREFIX + call, wish));
}

export function wishesOf({ records }: RunState): Wish[] {
  return [...records].flatMap(([key, wish]) => (key.startsWith(WISH_PREFIX) ? (wish as Wish) : []));
}

/** A follow-up ends if its run pauses, rather than wait for days. The answer that resumes the run makes a new id. */
export function followUpId(run: RunState, wakeUps = run.wakeUps): string {
  return childRunId(run, `memory:${wakeUps}`);
}

/** The ids of all the follow-ups that a run may have made. */
export function followUpIds(run: RunState): string[] {
  return run.records.get(HANDOVER_KEY)
    ? Array.from({ length: run.wakeUps + 1 }, (_, wakeUps) => followUpId(run, wakeUps))
    : [];
}

/** No agent's name can have a colon. */
export function followUpName(agent: string): string {
  return `${agent}:memory`;
}

/** The agent whose follow-up has this name, if it is a follow-up's. */
export function agentFollowedBy(name: string): string | undefined {
  const suffix = followUpName("");
  return name.endsWith(suffix) ? name.slice(0, -suffix.length) : undefined;
}
