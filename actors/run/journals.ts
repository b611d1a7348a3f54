import { Journal, type JournalHost, Superseded } from "../journal/journal.ts";
import { type Recoverer, readJournal } from "../journal/read-run.ts";
import type { Rejections } from "../journal/rejections.ts";
import type { Page, StoreConnection } from "../journal/store.ts";
import { PausedRuns } from "./paused-runs.ts";

interface JournalsHost extends JournalHost {
  readonly store: StoreConnection;
  readonly rejections: Rejections;
  actorOf(id: string): { readonly journal: Journal } | undefined;
}

type Visit<Result> = (journal: Journal) => Promise<Result>;

/** Opens any run's journal for work from outside the run: its actor's if it has one here, and otherwise the store's. */
export class RunJournals {
  readonly #host: JournalsHost;
  /** The latest visit to each journal. */
  readonly #visits = new Map<string, Promise<unknown>>();
  #paused: PausedRuns | undefined;

  constructor(host: JournalsHost) {
    this.#host = host;
  }

  get visits(): Iterable<Promise<unknown>> {
    return this.#visits.values();
  }

  /** Visits to one journal take turns, so that this process never races itself. */
  visit<Result>(id: string, work: Visit<Result>, recoverer?: Recoverer): Promise<Result> {
    const go = (): Promise<Result> => this.visitOutOfTurn(id, work, recoverer);
    const visit = this.#visits.get(id)?.then(go, go) ?? go();
    const forget = (): boolean => this.#visits.get(id) === visit && this.#visits.delete(id);
    this.#visits.set(id, visit);
    visit.then(forget, forget);
    return visit;
  }

  async visitOutOfTurn<Result>(id: string, work: Visit<Result>, recoverer?: Recoverer): Promise<Result> {
    const host = this.#host;
    const read = (): Promise<Page> =>
      recoverer ? readJournal(host.store, id, recoverer) : host.rejections.read(id, 0);
    for (;;) {
      const active = host.actorOf(id)?.journal;
      const kept = active || !this.#paused ? undefined : await this.#paused.take(id);
      const journal = active ?? kept ?? Journal.from(id, await read(), host);
      try {
        return await work(journal);
      } catch (error) {
        if (!(error instanceof Superseded)) throw error;
      } finally {
        // One that has been claimed is kept when its actor lets go of it.
        if (kept && !kept.isOwned) this.keep(kept);
      }
    }
  }

  /** Spares the next visit to a run that has paused here the reading of its whole journal. */
  keep(journal: Journal): void {
    this.#paused ??= new PausedRuns(this.#host);
    this.#paused.keep(journal);
  }
}
