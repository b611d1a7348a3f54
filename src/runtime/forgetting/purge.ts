import {
  addressOf,
  type Created,
  type Ledgers,
  logIdOf,
  type SessionKey,
  SessionState,
  SharedLog,
  type StoreConnection,
  type Supervisor,
  sessionAddress,
  withoutDetails,
} from "../../../actors/index.ts";
import { isTroupeError, unless } from "../../../machines/error.ts";
import { cacheAt } from "../../features/cache/answer-cache.ts";
import { forksUnderWay, type Outline, type OwnerFilter, outlinesOfTree, readOutline } from "./outline.ts";
import { bury } from "./tombstone.ts";
import { eraseTurns, needs, unfinishedTurn, type ValuesToErase } from "./turns.ts";

export interface Forgotten {
  /** The ids of the runs that were deleted, or in a dry run would be, children included. */
  readonly deleted: string[];
  /** The runs that were asked for and are still there, each with its tree. */
  readonly kept: { readonly id: string; readonly reason: string }[];
}

export interface PurgeOptions {
  /** Whose runs they all are, if that is known. */
  readonly owner?: OwnerFilter;
  readonly dryRun?: boolean | undefined;
  /** What goes of their sessions' state and metadata. */
  readonly values: ValuesToErase;
  /** Their model calls stay in cost reports. */
  readonly keepsUsage?: boolean;
  /** Erases whatever else comes from a tree, before the tree itself goes. */
  alsoErase?(tree: readonly Outline[]): Promise<void>;
}

/** One round of deleting runs: it decides which trees may go, erases them, and says what it did. */
export class Purge {
  readonly report: Forgotten = { deleted: [], kept: [] };
  readonly #supervisor: Supervisor;
  readonly #store: StoreConnection;
  readonly #options: PurgeOptions;
  #forks: Map<string, string> | undefined;
  /** The parents that have been seen in the store, so that one with many children is read once. */
  readonly #parents = new Set<string>();
  /** For the runs in hand, by their sessions' logs. */
  readonly #idle = new Map<string, number>();

  constructor(supervisor: Supervisor, options: PurgeOptions) {
    this.#supervisor = supervisor;
    this.#store = supervisor.store;
    this.#options = options;
  }

  /** Deletes the trees of those runs that are roots and `wanted`. */
  async take(ids: readonly string[], wanted: (root: Outline) => boolean = () => true): Promise<void> {
    const trees: Outline[][] = [];
    this.#idle.clear();
    for (const id of ids) {
      const tree = await this.#treeAt(id, wanted).catch((error) => this.#keepDamaged(id, error));
      const reason = tree && (await this.#reasonToKeep(tree));
      if (reason) this.report.kept.push({ id, reason });
      else if (tree) trees.push(tree);
    }
    if (!this.#options.dryRun) return this.#erase(trees);
    for (const { id } of trees.flat()) this.report.deleted.push(id);
  }

  /** Drops runs that found the queue full. They were never stored, so the report does not name them. */
  takeRejected(wanted: (run: Created & { readonly id: string }) => boolean): void {
    if (!this.#options.dryRun) this.#supervisor.rejections.drop((id, created) => wanted({ ...created, id }));
  }

  /** Whether the run is a child or a follow-up of one that is still in this store. */
  async hasParent({ parent }: Outline): Promise<boolean> {
    if (!parent) return false;
    if (this.#parents.has(parent.id)) return true;
    const isThere = await readOutline(this.#store, parent.id).then(
      Boolean,
      (error) => unless("UNREADABLE_RUN")(error) ?? true,
    );
    if (isThere) this.#parents.add(parent.id);
    return isThere;
  }

  async #treeAt(id: string, wanted: (root: Outline) => boolean): Promise<Outline[] | undefined> {
    const run = await readOutline(this.#store, id);
    return run && wanted(run) && !(await this.hasParent(run)) ? outlinesOfTree(this.#store, run) : undefined;
  }

  /** One damaged journal must not keep all others from being deleted. */
  #keepDamaged(id: string, error: unknown): undefined {
    if (!isTroupeError(error) || error.code !== "UNREADABLE_RUN") throw error;
    this.report.kept.push({ id, reason: `it cannot be read: ${error.message}` });
  }

  async #reasonToKeep(tree: readonly Outline[]): Promise<string | undefined> {
    const root = tree[0] as Outline;
    const open = tree.find(({ stage }) => !stage.final);
    if (open) return `${open === root ? "it" : `its descendant "${open.id}"`} is ${open.stage.name}`;
    this.#forks ??= await forksUnderWay(this.#store, this.#options.owner);
    const fork = tree.map(({ id }) => this.#forks?.get(id)).find(Boolean);
    if (fork) return `its fork "${fork}" has not ended`;
    if (!root.session || root.updatedAt < (await this.#idleSince(root.session))) return undefined;
    const session = await this.#supervisor.sessions.mailboxOf(root.session).current();
    if (needs(session, root.id)) return "its session has yet to record its turn";
    const turn = root.hasPlaceholders ? unfinishedTurn(session) : undefined;
    return turn && `its session's turn "${turn}" has not ended, and may use its placeholders`;
  }

  /** When the session was seen with no unfinished turn, or 0. Asking its mailbox would keep all of it in memory. */
  async #idleSince(session: SessionKey): Promise<number> {
    const log = new SharedLog(this.#store, sessionAddress(session), () => new SessionState());
    const now = Date.now();
    const since = this.#idle.get(log.id) ?? (unfinishedTurn(await log.refresh()) ? 0 : now);
    this.#idle.set(log.id, since);
    return since;
  }

  /** Each thing goes before the run that leads to it, so that a purge which is cut short can be made again. */
  async #erase(trees: readonly (readonly Outline[])[]): Promise<void> {
    const store = this.#store;
    const runs = trees.flat();
    const ids = new Set(runs.map(({ id }) => id));
    for (const tree of trees) await this.#options.alsoErase?.(tree);
    for (const log of new Set(runs.flatMap(({ session }) => (session ? logIdOf(sessionAddress(session)) : []))))
      await eraseTurns(store, addressOf(log), (run) => ids.has(run), this.#options);
    for (const log of new Set(runs.flatMap(({ cache }) => cache ?? [])))
      await cacheAt(store, addressOf(log)).erase(ids);
    for (const log of new Set(runs.flatMap(({ ledgers }) => ledgers)))
      await eraseFromLedger(this.#supervisor.ledgers, log, ids);

    const deleted = new Set<string>();
    const outcomes = await Promise.allSettled(
      trees.map(async (tree) => {
        for (const { id, head, tombstone } of tree.toReversed()) {
          await bury(store, id, head, this.#options.keepsUsage ? tombstone : undefined);
          deleted.add(id);
        }
      }),
    );
    for (const id of ids) if (deleted.has(id)) this.report.deleted.push(id);
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  }
}

/** Erases what a ledger holds of these runs. That an effect happened stays known. */
async function eraseFromLedger(ledgers: Ledgers, id: string, runs: ReadonlySet<string>): Promise<void> {
  const ledger = ledgers.at(addressOf(id));
  const { entries } = await ledger.refresh();
  if (withoutDetails(entries, runs).some((entry, index) => entry !== entries[index]))
    await ledger.replace((latest) => withoutDetails(latest.entries, runs));
}
