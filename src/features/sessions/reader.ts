import { z } from "zod";
import type { SessionKey, SessionState, Sessions } from "../../../actors/index.ts";
import type { RunStatus } from "../../../machines/run.ts";
import { identifier, page } from "../../base/shapes.ts";
import { validate } from "../../base/validate.ts";
import type { Message } from "../../models/model.ts";
import { decodeValues } from "../../tools/changes.ts";
import { decodeTurn } from "./turn.ts";

export interface Session {
  readonly state: Record<string, unknown>;
  readonly metadata: Record<string, unknown>;
  /** The id of the run that holds the session, and then those of the runs that wait for it. */
  readonly queue: string[];
}

export interface SessionTurn {
  readonly runId: string;
  readonly agent: string;
  readonly status: RunStatus;
  /** When it ended or paused, in ISO form. */
  readonly at: string;
  readonly messages: Message[];
}

export interface HistoryOptions {
  /** In turns: 100 by default, and 1,000 at most. */
  readonly limit?: number;
  /** From the page before. */
  readonly cursor?: string;
}

export interface HistoryPage {
  readonly turns: SessionTurn[];
  /** Leads to older turns. It is absent on the last page. */
  readonly cursor?: string;
}

export const sessionKeySchema = z.strictObject({
  tenantId: identifier.optional(),
  userId: identifier.optional(),
  sessionId: identifier,
});

/** `runtime.sessions`. What it gives is the caller's own copy. A session that was never used is empty. */
export class SessionReader {
  readonly #sessions: Sessions;
  readonly #checkOpen: () => void;

  /** @internal */
  constructor(sessions: Sessions, checkOpen: () => void) {
    this.#sessions = sessions;
    this.#checkOpen = checkOpen;
  }

  /** The state and metadata that the turns which have ended or paused have left. */
  async get(key: SessionKey): Promise<Session> {
    const { state, metadata, queue } = await this.#read(key);
    return { state: decodeValues(state), metadata: decodeValues(metadata), queue: queue.map(({ run }) => run) };
  }

  /** The latest turns, oldest first, whether or not a summary stands for them. */
  async history(key: SessionKey, options: HistoryOptions = {}): Promise<HistoryPage> {
    const { limit, cursor } = validate(page, options, "INVALID_OPTION", "sessions.history");
    const all = (await this.#read(key)).turns;
    const turns: SessionTurn[] = [];
    for (let number = Math.min(Number(cursor ?? all.length), all.length) - 1; number >= 0; number--) {
      const turn = all[number];
      if (!turn) continue;
      if (turns.length === limit) return { turns: turns.reverse(), cursor: String(number + 1) };
      const { run, agent, status, at, messages } = decodeTurn(turn);
      turns.push({
        runId: run,
        agent,
        status,
        at: new Date(at).toISOString(),
        messages: structuredClone([...messages]),
      });
    }
    return { turns: turns.reverse() };
  }

  #read(key: SessionKey): Promise<SessionState> {
    this.#checkOpen();
    return this.#sessions.mailboxOf(validate(sessionKeySchema, key, "INVALID_OPTION", "The session")).current();
  }
}
