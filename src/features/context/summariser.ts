import { setMaxListeners } from "node:events";
import {
  type ModelCall,
  type RunContext,
  recorded,
  type SessionEntry,
  type SessionLog,
  type SessionState,
} from "../../../actors/index.ts";
import { backoffMs } from "../../../machines/backoff.ts";
import { type ErrorInfo, messageOf, toErrorInfo, toTroupeError } from "../../../machines/error.ts";
import { BackgroundContext } from "../../models/background.ts";
import type { Model } from "../../models/model.ts";
import { mostTokensOf, mostTokensOfTools, tokensOfAll, tokensOfTools } from "../../models/tokens.ts";
import { type HistoryTurn, isStillIn } from "../sessions/turn.ts";
import { Allowance } from "./fit.ts";
import type { ContextState } from "./layers.ts";
import { summarise, type WrittenSummary } from "./summary.ts";

/** After each failure in a row, twice as many turns pass before the next try, up to this many. */
const MOST_TURNS_BETWEEN_TRIES = 32;

interface SummaryJob {
  readonly session: SessionLog;
  /** The session's state when the turns were read. Appends change it in place, and forgetting replaces it. */
  readonly readFrom: SessionState;
  readonly earlier: { readonly before: number; readonly summary: unknown } | undefined;
  readonly turns: readonly HistoryTurn[];
  readonly model: Model;
  readonly room: number;
}

/** A session's summaries that have failed in a row. */
interface Failure {
  readonly count: number;
  readonly overflows: number;
  readonly retryAtTurn: number;
  unreported: ErrorInfo | undefined;
}

export interface Summarising {
  readonly services: { readonly summariser: Summariser };
}

/** Writes a runtime's summaries between turns, one at a time for each session. One that is lost is begun again by a later turn. */
export class Summariser {
  readonly #jobs = new Map<string, Promise<void>>();
  readonly #failures = new WeakMap<SessionLog, Failure>();
  readonly #closing = new AbortController();

  constructor() {
    setMaxListeners(0, this.#closing.signal);
  }

  start(job: SummaryJob, context: RunContext): void {
    const { session } = job;
    if (this.#closing.signal.aborted || this.#jobs.has(session.id)) return;
    if (session.state.turns.length < (this.#failures.get(session)?.retryAtTurn ?? 0)) return;
    const done = this.#write(job, context)
      .catch((error) => this.#noteFailure(session, error, context))
      .finally(() => this.#jobs.delete(session.id));
    this.#jobs.set(session.id, done);
  }

  /** A summary has no run of its own, so a later turn reports its failure and counts its usage. */
  async report(session: SessionLog, context: RunContext): Promise<void> {
    const failure = this.#failures.get(session);
    if (failure?.unreported) {
      const { code, message } = failure.unreported;
      context.emit({ type: "run.warned", code, message: `The session's older turns were not summarised. ${message}` });
      failure.unreported = undefined;
    }

    const readFrom = session.state;
    const { spent, charged } = readFrom;
    const upTo = spent.length;
    if (charged >= upTo) return;
    for (const [index, model] of spent.slice(charged).entries()) {
      const key = `summary:${charged + index}`;
      if (!context.run.records.has(key)) context.add(recorded(key, true, { ...model, isCopy: model.at !== undefined }));
    }
    // In this order, a crash between the two finds the records and adds nothing twice.
    await context.commit();
    await session
      .decide((now) => (now === readFrom ? [{ type: "session.charged", upTo }] : []))
      .catch((error) => context.log.warn({ error: messageOf(error) }, "a summary's usage may be counted twice"));
  }

  /** Lets summaries go on for up to `waitMs`, then aborts those that are left. */
  async drain(waitMs: number): Promise<void> {
    const timer = setTimeout(() => this.#closing.abort(), Math.max(waitMs, 0));
    await Promise.all(this.#jobs.values());
    clearTimeout(timer);
    this.#closing.abort();
    await Promise.all(this.#jobs.values());
  }

  async #write({ session, readFrom, earlier, turns, model, room }: SummaryJob, context: RunContext): Promise<void> {
    const calls: ModelCall[] = [];
    const background = new BackgroundContext(context, this.#closing.signal, (entry) => {
      if (entry.type === "recorded" && entry.model) calls.push(entry.model);
    });
    // A log that has been replaced has had something forgotten, which a summary must not bring back.
    const append = (...entries: SessionEntry[]): Promise<unknown> => {
      const { agent } = context.run.created;
      const spent = calls.splice(0).map((call): SessionEntry => ({ type: "session.spent", call, agent }));
      return session.decide((now) => (now === readFrom ? [...spent, ...entries] : []));
    };

    let latest = earlier;
    let left = turns;
    // It stops if another process has summarised these turns meanwhile.
    while (left.length > 0 && session.state === readFrom && readFrom.summary?.before === latest?.before) {
      const { summary, count } = await summarise(background, {
        model,
        earlier: latest?.summary as WrittenSummary | undefined,
        turns: left.map(({ messages }) => messages),
        room: Math.floor(room / 2 ** (this.#failures.get(session)?.overflows ?? 0)),
      }).catch(async (error) => {
        if (calls.length > 0) await append();
        throw error;
      });
      latest = { before: (left[count - 1] as HistoryTurn).number + 1, summary };
      await append({ type: "session.summarised", ...latest });
      left = left.slice(count);
    }
    this.#failures.delete(session);
  }

  #noteFailure(session: SessionLog, cause: unknown, { log, run }: RunContext): void {
    if (this.#closing.signal.aborted) return;
    const unreported = toErrorInfo(toTroupeError(cause, "STORE_FAILED", "The summary could not be stored"));
    const { count = 0, overflows = 0 } = this.#failures.get(session) ?? {};
    this.#failures.set(session, {
      count: count + 1,
      overflows: overflows + Number(unreported.code === "MODEL_CONTEXT_OVERFLOW"),
      retryAtTurn: session.state.turns.length + backoffMs(count, 1, MOST_TURNS_BETWEEN_TRIES),
      unreported,
    });
    log.warn({ runId: run.id, code: unreported.code }, "a session's older turns could not be summarised");
  }
}

/** A summary is begun once history takes this share of what the instructions and tools leave of the budget. */
const BEGIN_AT_SHARE = 1 / 2;
/** The latest turns, up to this share, stay as they are. Each summary costs the provider's cache, so it is small. */
const KEEP_SHARE = 1 / 8;

/** Begins a summary of the older turns if one is due, and does not wait for it. */
export function summariseIfDue(
  state: ContextState & Summarising,
  model: Model,
  allowance: Allowance,
  context: RunContext,
): void {
  // In a sandbox no later turn comes to read it.
  if (context.sandbox) return;
  const { agent, settings } = state;
  const session = state.session as SessionLog;
  const turns = turnsDue(state, allowance);
  if (!turns[0] || !isStillIn(session.state, turns[0])) return;

  const { summaryModel } = agent;
  const own = summaryModel && new Allowance(undefined, summaryModel.id, settings);
  const room = Math.min(allowance.room, own?.room ?? Infinity);
  const job = { session, readFrom: session.state, earlier: state.summary, turns, model: summaryModel ?? model, room };
  state.services.summariser.start(job, context);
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
