import { recorded, type SessionLog } from "../../../actors/index.ts";
import type { AgentStep } from "../../pipeline/state.ts";
import { decodeValues } from "../../tools/changes.ts";
import { toShortText, toText } from "../../tools/result.ts";
import type { SafetyState } from "../safety/guard.ts";
import { ANSWER_KEY, givenInputOf, INPUT_KEY, SUMMARISED_KEY } from "./transcript.ts";
import { historyOf, type TurnState } from "./turn.ts";

/** The run holds its session by now: it waited for that before it took a worker. */
export const openSession: AgentStep<TurnState> = {
  name: "open_session",
  derived: true,
  applies: ({ takesTurns }) => takesTurns,
  run: ({ metadata }, { session }) => ({
    session,
    metadata: { ...decodeValues(session?.state.metadata ?? []), ...metadata },
  }),
};

/** Reads the turns that no summary stands for, and marks where this run's own begins. */
export const loadHistory: AgentStep<TurnState> = {
  name: "load_history",
  derived: true,
  applies: ({ session }) => session !== undefined,
  run({ agent, session, input }, context) {
    const { run } = context;
    if (!run.records.has(INPUT_KEY)) {
      const { text } = toText(input);
      context.add(recorded(INPUT_KEY, text === givenInputOf(run) || text));
    }
    const past = historyOf((session as SessionLog).state, run, agent.maxHistoryTurns);
    if (past.summary && !run.records.has(SUMMARISED_KEY)) context.add(recorded(SUMMARISED_KEY, past.summary.before));
    const earlierTurns = past.history.map(({ messages }) => messages);
    if (past.summary) earlierTurns.unshift([{ role: "user", content: toText(past.summary.summary).text }]);
    return { ...past, earlierTurns, note: `turns: ${past.history.length}` };
  },
};

/**
 * Records the text that stands for the answer in history, if the answer is not text or has to be masked. The turn is
 * written once the run has settled, so that a cancel cannot make it untrue.
 */
export const save: AgentStep<TurnState & SafetyState> = {
  name: "save",
  derived: true,
  always: true,
  applies: ({ session }) => session !== undefined,
  run({ output, settings, guard }, context) {
    if (output === undefined || (typeof output === "string" && !guard)) return undefined;
    const masked = guard ? guard.vault.mask(output) : output;
    const value = typeof masked === "string" ? masked : toShortText(masked, settings.maxResultChars);
    context.add(recorded(ANSWER_KEY, value));
    return undefined;
  },
};
