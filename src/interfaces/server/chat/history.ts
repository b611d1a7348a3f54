import { z } from "zod";
import type { Run, RunEvent, RunState, SessionKey, Supervisor } from "../../../../actors/index.ts";
import { type ErrorCode, TroupeError, unless } from "../../../../machines/error.ts";
import * as shapes from "../../../base/shapes.ts";
import { Runtime } from "../../../runtime/runtime.ts";
import { userMessageOf } from "../../chat/journal.ts";
import type { ChatTurn } from "../../chat/parts.ts";
import type { Access } from "../http/access.ts";
import { viewOf } from "./stream.ts";

/** Among how many of the latest turns the current one is looked for. */
const RECENT_TURNS = 10;

/** The store's cursor, and the runs beyond it that later ones have replaced. */
const cursorSchema = z.tuple([shapes.page.shape.cursor, z.array(z.string())]);

interface Found {
  /** The latest first. */
  readonly turns: { readonly run: Run; readonly state: RunState }[];
  readonly cursor?: string;
}

/** A session's turns in the order in which they were sent. They come from the index of runs, so a page costs a page. */
export class History {
  readonly #access: Access;
  readonly #supervisor: Supervisor;
  readonly #key: SessionKey;

  constructor(access: Access, key: SessionKey) {
    this.#access = access;
    this.#supervisor = Runtime.supervisorOf(access.runtime);
    this.#key = key;
  }

  /** The latest turns, or those before a cursor, oldest first. */
  async page(limit: number, cursor?: string): Promise<{ turns: ChatTurn[]; cursor?: string }> {
    const found = await this.#find(limit, cursor, "FORBIDDEN");
    const read = found.turns.map(({ run, state }) => this.#turn(run, state).catch(unless("RUN_PRUNED")));
    return { turns: (await Promise.all(read)).filter((turn) => turn !== undefined).reverse(), cursor: found.cursor };
  }

  async latest(): Promise<Run | undefined> {
    return (await this.#find(1)).turns[0]?.run;
  }

  /** The turn at work, or else the one that settled last: an earlier one may have been answered since. */
  async current(): Promise<Run | undefined> {
    const runs = await this.#recent();
    const atWork = runs.find(({ status }) => status === "RUNNING") ?? runs.findLast(({ status }) => isAtWork(status));
    return atWork ?? runs.sort((a, b) => Date.parse(b.updatedAt) - Date.parse(a.updatedAt))[0];
  }

  /** The latest turn, unless that has ended and an earlier one is at work. */
  async latestAtWork(): Promise<Run | undefined> {
    const runs = await this.#recent();
    return runs.find(({ status }, index) => isAtWork(status) || (index === 0 && status === "PAUSED")) ?? runs[0];
  }

  async #recent(): Promise<Run[]> {
    return (await this.#find(RECENT_TURNS)).turns.map(({ run }) => run);
  }

  async #find(limit: number, from?: string, ...passedOver: ErrorCode[]): Promise<Found> {
    const { tenantId = null, userId = null, sessionId } = this.#key;
    let [cursor, earlier = []] = from === undefined ? [] : readCursor(from);
    const replaced = new Set(earlier);
    const turns: Found["turns"] = [];
    const read = async (id: string): Promise<Found["turns"][number]> => ({
      run: await this.#access.own(id),
      state: await this.#supervisor.storedState(id),
    });
    do {
      const query = { tenantId, userId, sessionId, roots: true, limit: limit - turns.length, cursor };
      const page = await this.#supervisor.store.list(query);
      const runs = await Promise.all(
        page.ids.map((id) => read(id).catch(unless("UNKNOWN_RUN", "RUN_PRUNED", ...passedOver))),
      );
      const listed = runs.filter((turn) => turn !== undefined).filter(({ run }) => this.#isTurn(run));
      // A fork has its origin's options, but not its place.
      for (const { created } of listed.map(({ state }) => state))
        if (created.replaces !== undefined && !created.forkOf) replaced.add(created.replaces);
      turns.push(...listed.filter(({ run }) => !replaced.delete(run.id)));
      cursor = page.cursor;
    } while (cursor !== undefined && turns.length < limit);
    return { turns, cursor: cursor && Buffer.from(JSON.stringify([cursor, [...replaced]])).toString("base64url") };
  }

  /** A store may list more than it was asked for. */
  #isTurn(run: Run): boolean {
    return isTurnOf(this.#key, run) && run.status !== "REJECTED";
  }

  /** As far as it is stored. */
  async #turn(run: Run, state: RunState): Promise<ChatTurn> {
    const events: RunEvent[] = [];
    let ending: { error?: unknown } | undefined;
    const branch = this.#supervisor.executor.branch(run, {
      push: (event) => void (event.at && events.push(event)),
      end(told) {
        ending = told;
      },
    });
    await branch.level();
    branch.stop();
    if (ending?.error) throw ending.error;
    const view = viewOf(state, this.#access.runtime);
    for (const event of events) await view.hear(event);
    return { message: userMessageOf(state), parts: view.parts, run: view.run ?? run };
  }
}

export function isTurnOf({ tenantId, userId, sessionId }: SessionKey, run: Run): boolean {
  return run.tenantId === tenantId && run.userId === userId && run.sessionId === sessionId && !run.parentId;
}

export function isAtWork(status: Run["status"]): boolean {
  return status === "PENDING" || status === "READY" || status === "RUNNING";
}

function readCursor(cursor: string): z.output<typeof cursorSchema> {
  try {
    return cursorSchema.parse(JSON.parse(Buffer.from(cursor, "base64url").toString()));
  } catch {
    throw new TroupeError("INVALID_REQUEST", "The request's cursor must be one that a page of this chat gave.");
  }
}
