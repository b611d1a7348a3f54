import type { RunContext, SessionLog } from "../../../actors/index.ts";
import type { Model } from "../../models/model.ts";
import { mostTokensOf, mostTokensOfTools, tokensOfAll, tokensOfTools } from "../../models/tokens.ts";
import { isStillIn } from "../sessions/history.ts";
import type { HistoryTurn } from "../sessions/turn.ts";
import { Allowance } from "./fit.ts";
import type { ContextState } from "./layers.ts";
import { summariserOf } from "./summariser.ts";

/** A summary is begun once history takes this share of what the instructions and tools leave of the budget. */
const BEGIN_AT_SHARE = 1 / 2;
/** The latest turns, up to this share, stay as they are. Each summary costs the provider's cache, so it is small. */
const KEEP_SHARE = 1 / 8;

/** Begins a summary of the older turns if one is due, and does not wait for it. */
export function summariseIfDue(state: ContextState, model: Model, allowance: Allowance, context: RunContext): void {
  const { agent, settings } = state;
  const session = state.session as SessionLog;
  const turns = turnsDue(state, allowance);
  if (!turns[0] || !isStillIn(session.state, turns[0])) return;

  const { summaryModel } = agent;
  const own = summaryModel && new Allowance(undefined, summaryModel.id, settings);
  const room = Math.min(allowance.room, own?.room ?? Infinity);
  const job = { session, basis: session.state, earlier: state.summary, turns, model: summaryModel ?? model, room };
  summariserOf(context.host).start(job, context);
}

function turnsDue({ history, messages, tools }: ContextState, allowance: Allowance): readonly HistoryTurn[] {
  const most = messages.reduce((sum, message) => sum + mostTokensOf(message), mostTokensOfTools(tools));
  if (allowance.surelyHolds(most / BEGIN_AT_SHARE)) return [];

  const fixed = tokensOfTools(tools) + tokensOfAll(messages.filter(({ role }) => role === "system"));
  const sizes = history.map((turn) => tokensOfAll(turn.messages));
  let size = sizes.reduce((sum, tokens) => sum + tokens, 0);
  if (allowance.holds(fixed + size / BEGIN_AT_SHARE)) return [];

  let count = 0;
  while (count < sizes.length && size > (allowance.room - fixed) * KEEP_SHARE) size -= sizes[count++] as number;
  return history.slice(0, count);
}
