import { PRUNED } from "../../actors/journal/journal.ts";
import { readRun } from "../../actors/journal/read-run.ts";
import { addressOf, logIdOf } from "../../actors/journal/shared-log.ts";
import type { StoreConnection, Summary } from "../../actors/journal/store.ts";
import { type SessionKey, sessionAddress, takesTurns } from "../../actors/sessions/sessions.ts";
import type { RunState } from "../../actors/state/run-state.ts";
import type { Supervisor } from "../../actors/supervisor.ts";
import { isTroupeError } from "../../machines/error.ts";
import { CACHE_RECORD, shelfAddress, shelfAt } from "../cache/shelf.ts";
import { forksUnderWay, treeOf } from "./survey.ts";
import { eraseTurns, needs } from "./turns.ts";

export interface Forgotten {
  /** The ids of the runs that were deleted, or in a dry run would be, children included. */
  readonly deleted: string[];
  /** The runs that were asked for and are still there, each with its tree. */
  readonly kept: { readonly id: string; readonly reason: string }[];
}

export interface PurgeOptions {
  /** Whose runs they all are, if that is known. */
  readonly userId?: string | undefined;
  readonly dryRun?: boolean | undefined;
  /** Erases whatever else comes from a tree, before the tree itself goes. */
  alsoErase?(tree: readonly RunState[]): Promise<void>;
}

const TOMBSTONE: Summary = {
  kind: "pruned",
  agent: "",
  userId: undefined,
  status: undefined,
  ended: true,
  owner: undefined,
  dueAt: undefined,
};

/** One round of deleting runs: it decides which trees may go, erases them, and says what it did. */
export class Purge {
  readonly report: Forgotten = { deleted: [], kept: [] };
  readonly #supervisor: Supervisor;
  readonly #store: StoreConnection;
  readonly #options: PurgeOptions;
  #forks: Map<string, string> | undefined;

  constructor(supervisor: Supervisor, options: PurgeOptions) {
    this.#supervisor = supervisor;
    this.#store = supervisor.store;
    this.#options = options;
  }

  /** Deletes the trees of those runs that are roots and `wanted`. */
  async take(ids: readonly string[], wanted: (root: RunState) => boolean = () => true): Promise<void> {
    const runs = await Promise.all(ids.map((id) => this.#reading(id, readRun(this.#store, id))));
    const trees: RunState[][] = [];
    for (const run of runs) {
      if (!run || !wanted(run) || (await this.parentOf(run))) continue;
      const tree = await this.#reading(run.id, treeOf(this.#store, run));
      const reason = tree && (await this.#reasonToKeep(tree));
      if (reason) this.report.kept.push({ id: run.id, reason });
      else if (tree) trees.push(tree);
    }
    if (!this.#options.dryRun) await this.#erase(trees);
    for (const { id } of trees.flat()) this.report.deleted.push(id);
  }

  /** The run that this one is a child or a follow-up of, if that is still in this store. */
  async parentOf({ created: { parent, follows } }: RunState): Promise<string | undefined> {
    const id = parent && parent.remoteId === undefined ? parent.id : follows;
    if (id === undefined) return undefined;
    return (await this.#store.read(id, 0)).entries[0]?.type === "run.created" ? id : undefined;
  }

  /** One damaged journal must not keep all others from being deleted. */
  #reading<Result>(id: string, read: Promise<Result>): Promise<Result | undefined> {
    return read.catch((error) => {
      if (!isTroupeError(error) || error.code !== "UNREADABLE_RUN") throw error;
      this.report.kept.push({ id, reason: `it cannot be read: ${error.message}` });
      return undefined;
    });
  }

  async #reasonToKeep(tree: readonly RunState[]): Promise<string | undefined> {
    const open = tree.find(({ standing }) => !standing.stage.final);
    if (open) return `${open === tree[0] ? "it" : `its descendant "${open.id}"`} is ${open.standing.stage.name}`;
    this.#forks ??= await forksUnderWay(this.#store, this.#options.userId);
    const fork = tree.map(({ id }) => this.#forks?.get(id)).find(Boolean);
    if (fork) return `its fork "${fork}" has not ended`;
    const root = tree[0] as RunState;
    const session =
      takesTurns(root.created) && (await this.#supervisor.sessions.mailboxOf(root.created as SessionKey).current());
    return session && needs(session, root.id) ? "its session has yet to record its turn" : undefined;
  }

  /** Each thing goes before the run that leads to it, so that a purge which is cut short can be made again. */
  async #erase(trees: readonly (readonly RunState[])[]): Promise<void> {
    const runs = trees.flat();
    const ids = new Set(runs.map(({ id }) => id));
    for (const tree of trees) await this.#options.alsoErase?.(tree);
    const turns = runs.filter(({ created }) => takesTurns(created));
    const sessions = new Set(turns.map(({ created }) => logIdOf(sessionAddress(created as SessionKey))));
    await Promise.all(Array.from(sessions, (id) => eraseTurns(this.#store, addressOf(id), (run) => ids.has(run))));
    const cached = runs.filter((run) => run.records.has(CACHE_RECORD));
    const shelves = new Set(
      cached.map(({ created }) => shelfAt(this.#store, shelfAddress(created.userId, created.agent))),
    );
    await Promise.all(Array.from(shelves, (shelf) => shelf.erase(ids)));
    await Promise.all(
      trees.map(async (tree) => {
        for (const { id } of tree.toReversed()) await this.#bury(id);
      }),
    );
  }

  async #bury(id: string): Promise<void> {
    for (;;) {
      const { head } = await this.#store.read(id, 0);
      if ((await this.#store.append(id, head, [PRUNED], TOMBSTONE, true)) !== undefined) return;
    }
  }
}
