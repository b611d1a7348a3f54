import type { AgentStep } from "../pipeline/state.ts";
import { toResult, toText } from "../tools/result.ts";
import { decodeValues } from "./changes.ts";
import { ANSWER_KEY, givenInputOf, INPUT_KEY } from "./transcript.ts";
import { type HistoryTurn, openTurn } from "./turn.ts";

/** The run holds its session by now: it waited for that before it took a worker. */
export const openSession: AgentStep = {
  name: "open_session",
  derived: true,
  applies: ({ takesTurns }) => takesTurns,
  run: ({ metadata }, { session }) => ({
    session,
    metadata: { ...decodeValues(session?.state.metadata ?? []), ...metadata },
  }),
};

/** Reads the turns that no summary stands for, and marks where this run's own begins. */
export const loadHistory: AgentStep = {
  name: "load_history",
  derived: true,
  applies: ({ session }) => session !== undefined,
  run({ session, input }, context) {
    const { run } = context;
    if (!run.records.has(INPUT_KEY)) {
      const { text } = toText(input);
      context.add({ type: "recorded", key: INPUT_KEY, value: text === givenInputOf(run) || text });
    }
    const history: HistoryTurn[] = [];
    for (const turn of session?.state.turns.slice(session.state.summary?.before ?? 0) ?? []) {
      // A fork tells its origin's turn again in its own way.
      if (turn?.messages.length && turn.run !== run.id && turn.run !== run.created.forkOf?.id)
        history.push(openTurn(turn));
    }
    return { history, note: `turns: ${history.length}` };
  },
};

/**
 * Words an answer that is not text for the history, as a tool's result is worded for a model. The turn itself is
 * written once the run has settled, so that a cancel cannot make it untrue.
 */
export const save: AgentStep = {
  name: "save",
  derived: true,
  always: true,
  applies: ({ session }) => session !== undefined,
  run({ output, settings }, context) {
    if (typeof output === "string" || output === undefined) return undefined;
    context.add({ type: "recorded", key: ANSWER_KEY, value: toResult(output, settings.maxResultChars, false).content });
    return undefined;
  },
};
