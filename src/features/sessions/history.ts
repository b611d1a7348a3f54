import type { RunState, SessionState } from "../../../actors/index.ts";
import { type HistoryTurn, openTurn, type TurnState } from "./turn.ts";

/** Reads from the end, so that the cost does not grow with the session. With `maxTurns`, no summary is used. */
export function pastOf(
  session: SessionState,
  run: RunState,
  maxTurns: number | undefined,
): Pick<TurnState, "summary" | "history"> {
  const summary = maxTurns === undefined ? session.summary : undefined;
  const history: HistoryTurn[] = [];
  for (let number = session.turns.length - 1; number >= (summary?.before ?? 0); number--) {
    if (history.length === maxTurns) break;
    const turn = session.turns[number];
    // A fork tells its origin's turn again in its own way.
    if (turn?.messages.length && turn.run !== run.id && turn.run !== run.created.forkOf?.id)
      history.push(openTurn(turn));
  }
  return { summary, history: history.reverse() };
}

/** False once something has been erased from the session since the turn was read. */
export function isStillIn(session: SessionState, turn: HistoryTurn): boolean {
  const stored = session.turns[turn.number];
  return stored !== undefined && openTurn(stored) === turn;
}
