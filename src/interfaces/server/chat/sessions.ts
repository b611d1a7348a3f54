import { z } from "zod";
import { type SessionKey, sessionAddress } from "../../../../actors/index.ts";
import { TroupeError } from "../../../../machines/error.ts";
import { identifier } from "../../../base/shapes.ts";
import { titleLog } from "../../../features/sessions/title.ts";
import { findRuns } from "../../../runtime/queries/runs.ts";
import { Runtime } from "../../../runtime/runtime.ts";
import { PartsWriter, withoutFileData } from "../../chat/plain.ts";
import type { RunAction } from "../http/access.ts";
import { type Route, type RouteCall, route } from "../http/route.ts";
import { History } from "./history.ts";
import { check, pageSchema } from "./requests.ts";
import { streamAnswer } from "./stream.ts";

const MAX_TITLE_CHARS = 200;

export const SESSION_ROUTES: readonly Route[] = [
  route(
    "GET /v1/sessions/:id/turns",
    "Gives the latest turns of one of the caller's sessions as a chat shows them, in no protocol's words.",
    pageSchema,
    async ({ access, whose, params, input }) => {
      const history = new History(access, { ...whose, sessionId: check(identifier, params.id, "session id") });
      const { turns, cursor } = await history.page(input.limit, input.cursor);
      return { turns: turns.map(withoutFileData), cursor };
    },
    z.object({ turns: z.array(z.looseObject({ parts: z.array(z.looseObject({})) })), cursor: z.string().optional() }),
  ),
  route(
    "GET /v1/runs/:id/parts",
    "Streams the changes to such a turn's parts, from its start.",
    z.strictObject({}),
    async (call) => streamAnswer(call, await call.access.own(call.params.id), new PartsWriter()),
    "text/event-stream",
  ),
  route(
    "POST /v1/sessions/:id/rename",
    "Gives one of the caller's sessions a title.",
    z.strictObject({ title: z.string().trim().min(1).max(MAX_TITLE_CHARS) }),
    async (call) => {
      const key = await ownSession(call, "read");
      const { title } = call.input;
      const { store } = Runtime.supervisorOf(call.access.runtime);
      await titleLog(store, sessionAddress(key)).replace(() => [{ type: "session.titled", title }]);
      return { sessionId: key.sessionId, title };
    },
    z.object({ sessionId: z.string(), title: z.string() }),
  ),
  route(
    "DELETE /v1/sessions/:id",
    "Deletes one of the caller's sessions with its runs, unless one of them is still in use.",
    z.strictObject({}),
    async (call) => {
      const key = await ownSession(call, "cancel");
      const { forget } = call.access.runtime;
      const [kept] = (await forget.session(key, { dryRun: true })).kept;
      if (kept) throw new TroupeError("SESSION_BUSY", `The session still needs run "${kept.id}": ${kept.reason}`);
      // Users must not be able to erase what they have cost.
      return forget.session(key, { keepUsage: true });
    },
    z.object({ deleted: z.array(z.string()), kept: z.array(z.object({ id: z.string(), reason: z.string() })) }),
  ),
];

/** `authorize` is asked about the first run, as it is when sessions are listed. */
async function ownSession({ access, whose, params }: RouteCall<unknown>, action: RunAction): Promise<SessionKey> {
  const sessionId = check(identifier, params.id, "session id");
  const owner = { tenantId: whose.tenantId ?? null, userId: whose.userId ?? null };
  const supervisor = Runtime.supervisorOf(access.runtime);
  const query = { ...owner, sessionId, roots: true, order: "oldest", limit: 1 } as const;
  const [first] = (await findRuns(query, { supervisor, executor: supervisor.executor })).runs;
  if (!first) throw new TroupeError("UNKNOWN_RUN", `You have no session "${sessionId}". GET /v1/sessions lists them.`);
  await access.own(first.id, action);
  return { ...whose, sessionId };
}
