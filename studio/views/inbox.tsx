import type { JSX } from "preact";
import type { Run } from "../../actors/run.ts";
import { get } from "../api.ts";
import { type Loaded, useLoad } from "../hooks.ts";
import { Empty, Problem } from "../parts/basics.tsx";
import { PendingCard } from "../parts/pending.tsx";

export type Waiting = Loaded<{ runs: Run[]; more: boolean }>;

/** A run that is still busy can have questions too. A child's are listed by its root. */
export function useWaiting(): Waiting {
  return useLoad("waiting", async () => {
    const pages = await Promise.all(
      ["PAUSED", "RUNNING"].map((status) => get<{ runs: Run[]; cursor?: string }>(`runs?status=${status}`)),
    );
    const runs = pages.flatMap((page) => page.runs).filter((run) => run.pending.length > 0 && !run.parentId);
    return { runs: runs.sort((a, b) => a.createdAt.localeCompare(b.createdAt)), more: pages[0]?.cursor !== undefined };
  });
}

export function Inbox({ waiting: { data, error, reload } }: { waiting: Waiting }): JSX.Element {
  return (
    <div class="narrow">
      <header class="page">
        <div>
          <h1>Inbox</h1>
          <p class="muted">Everything that waits on a person.</p>
        </div>
      </header>
      <Problem error={error} />
      {data?.runs.length === 0 && (
        <Empty title="Nothing is waiting">
          Approvals, requests for input and calls with an unknown outcome appear here.
        </Empty>
      )}
      {data?.runs.map((run) =>
        run.pending.map((item) => (
          <PendingCard key={`${run.id} ${item.id}`} run={run} item={item} onAnswered={reload} linked />
        )),
      )}
      {data?.more && <p class="muted">Older ones appear as these are answered.</p>}
    </div>
  );
}
