import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Run } from "../../actors/index.ts";
import { get } from "../api.ts";
import { needsPerson } from "../format.ts";
import { type Loaded, POLL_MS, useLoad } from "../hooks.ts";
import { Empty, Problem } from "../parts/basics.tsx";
import { PendingCard } from "../parts/pending.tsx";

/** How many more runs each "Show older" looks for. */
const PAGE = 50;
/** How many listed runs are looked through for each one wanted, since most may be children, or busy. */
const LOOKS_PER_RUN = 20;
/** How often the count is read while another page is open. */
const COUNT_MS = 5000;

interface Found {
  readonly runs: Run[];
  readonly more: boolean;
}

export type Waiting = Loaded<Found> & { showOlder(): void };

/** A child's questions are listed by its root. */
async function findWaiting(status: string, wanted: number): Promise<Found> {
  const runs: Run[] = [];
  const query = new URLSearchParams({ status, limit: `${PAGE}` });
  for (let looked = 0; runs.length < wanted && looked < wanted * LOOKS_PER_RUN; looked += PAGE) {
    const page = await get<{ runs: Run[]; cursor?: string }>(`runs?${query}`);
    runs.push(...page.runs.filter((run) => run.pending.some(needsPerson) && !run.parentId));
    if (page.cursor === undefined) return { runs, more: false };
    query.set("cursor", page.cursor);
  }
  return { runs, more: true };
}

export function useWaiting(isOpen: boolean): Waiting {
  const [wanted, setWanted] = useState(PAGE);
  const load = async (): Promise<Found> => {
    // A run that is still busy can have questions too.
    const found = await Promise.all(["PAUSED", "RUNNING"].map((status) => findWaiting(status, isOpen ? wanted : PAGE)));
    const runs = new Map(found.flatMap((some) => some.runs).map((run) => [run.id, run]));
    return {
      // Oldest first, so that new cards are added below the one being read.
      runs: [...runs.values()].sort((a, b) => a.createdAt.localeCompare(b.createdAt)),
      more: found.some(({ more }) => more),
    };
  };
  const loaded = useLoad("waiting", load, isOpen ? POLL_MS : COUNT_MS);
  const showOlder = (): void => {
    setWanted(wanted + PAGE);
    loaded.reload();
  };
  return { ...loaded, showOlder };
}

export function Inbox({ waiting: { data, error, reload, showOlder } }: { waiting: Waiting }): JSX.Element {
  return (
    <div class="narrow">
      <header class="page">
        <div>
          <h1>Inbox</h1>
          <p class="muted">Everything that waits on a person.</p>
        </div>
      </header>
      <Problem error={error} />
      {data?.more && (
        <button type="button" onClick={showOlder}>
          Show older
        </button>
      )}
      {data?.runs.length === 0 && !data.more && (
        <Empty title="Nothing is waiting">
          Approvals, requests for input and calls with an unknown outcome appear here.
        </Empty>
      )}
      {data?.runs.map((run) =>
        run.pending
          .filter(needsPerson)
          .map((item) => <PendingCard key={`${run.id} ${item.id}`} run={run} item={item} onAnswered={reload} linked />),
      )}
    </div>
  );
}
