import type { z } from "zod";
import { type Run, type RunQuery, sessionAddress } from "../../../actors/index.ts";
import { titleLog } from "../../features/sessions/title.ts";
import { toText } from "../../tools/result.ts";
import type { sessionListSchema } from "./options.ts";
import { findRuns, type RunSource } from "./runs.ts";

const TITLE_CHARS = 80;

export interface SessionInfo {
  readonly sessionId: string;
  /** The one that it has been given, or else the start of its first turn's input, as policies let it be shown. */
  readonly title: string;
  /** When its latest turn was sent, in ISO form. */
  readonly updatedAt: string;
}

export interface SessionPage {
  readonly sessions: SessionInfo[];
  /** Absent on the last page. */
  readonly cursor?: string;
}

/** A session is listed where its latest turn is among its user's runs, so it needs no index of its own. */
export async function listSessions(
  options: z.output<typeof sessionListSchema>,
  source: RunSource,
): Promise<SessionPage> {
  const turns = { tenantId: options.tenantId ?? null, userId: options.userId ?? null, roots: true };
  const turnOf = async (sessionId: string, order: RunQuery["order"]): Promise<Run | undefined> =>
    (await findRuns({ ...turns, sessionId, order, limit: 1 }, source)).runs[0];
  const seen = new Set<string>();
  const describe = async ({ id, sessionId, createdAt }: Run, mayBeListed: boolean): Promise<SessionInfo[]> => {
    if (sessionId === undefined || seen.has(sessionId)) return [];
    seen.add(sessionId);
    if (mayBeListed && (await turnOf(sessionId, "newest"))?.id !== id) return [];
    const given = titleLog(source.supervisor.store, sessionAddress({ ...options, sessionId }));
    const [first, { text }] = await Promise.all([turnOf(sessionId, "oldest"), given.refresh()]);
    return first ? [{ sessionId, title: text ?? titleOf(first.input), updatedAt: createdAt }] : [];
  };

  const sessions: SessionInfo[] = [];
  let { cursor } = options;
  do {
    const page = await findRuns({ ...turns, lastTurns: true, cursor, limit: options.limit - sessions.length }, source);
    sessions.push(...(await Promise.all(page.runs.map((run) => describe(run, options.cursor !== undefined)))).flat());
    cursor = page.cursor;
  } while (cursor !== undefined && sessions.length < options.limit);
  return cursor === undefined ? { sessions } : { sessions, cursor };
}

function titleOf(input: unknown): string {
  const line = toText(input)
    .text.trimStart()
    .slice(0, TITLE_CHARS * 10)
    .replace(/\s+/g, " ")
    .trimEnd();
  const characters = [...line];
  return characters.length > TITLE_CHARS ? `${characters.slice(0, TITLE_CHARS - 1).join("")}…` : line;
}
