import type { JSX } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import type { Run } from "../../actors/index.ts";
import { get, type RunList, runsPath } from "../api.ts";
import { askedAt, count } from "../format.ts";
import { type Loaded, POLL_MS, useLoad } from "../hooks.ts";
import { Empty, Problem } from "../parts/basics.tsx";
import { type OpenQuestion, QuestionCards, questionsOf } from "../parts/questions.tsx";

/** How many cards are drawn at first, and how many runs one request reads. */
const CARDS = 50;
const PAGE = 100;
/** How often the count is read while another page is open. */
const COUNT_MS = 5000;
/** How often the runs beyond the first page are read. The server reads a journal for each. */
const REST_MS = 15_000;

/** Gives a way to find all that waits on a person, the longest wait first. */
function waitingFinder(): () => Promise<OpenQuestion[]> {
  let known: Run[] = [];
  let readAllAt = Number.NEGATIVE_INFINITY;
  const read = (cursor?: string): Promise<RunList> =>
    get(runsPath({ waiting: true, order: "oldest", limit: PAGE, cursor }));
  return async () => {
    let { runs, cursor } = await read();
    const last = runs.at(-1);
    if (last && cursor !== undefined && performance.now() - readAllAt < REST_MS) {
      const fresh = new Set(runs.map(({ id }) => id));
      runs.push(...known.filter(({ id, createdAt }) => createdAt >= last.createdAt && !fresh.has(id)));
    } else if (cursor !== undefined) {
      while (cursor !== undefined) {
        const page = await read(cursor);
        runs.push(...page.runs);
        cursor = page.cursor;
      }
      readAllAt = performance.now();
    }
    known = runs;
    return runs.flatMap(questionsOf).sort((a, b) => askedAt(a.run).localeCompare(askedAt(b.run)));
  };
}

/** The Inbox opens on a fresh list, since the one that was read for the count may be seconds old. */
export function useWaiting(isOpen: boolean): Loaded<OpenQuestion[]> & { total: number } {
  const find = useMemo(waitingFinder, [isOpen]);
  const waiting = useLoad(isOpen ? "cards" : "count", find, isOpen ? POLL_MS : COUNT_MS);
  const total = useRef(0);
  total.current = waiting.data?.length ?? total.current;
  return { ...waiting, total: total.current };
}

export function Inbox({ waiting: { data, error } }: { waiting: Loaded<OpenQuestion[]> }): JSX.Element {
  const [limit, setLimit] = useState(CARDS);
  return (
    <div class="narrow">
      <header class="page">
        <div>
          <h1>Inbox</h1>
          <p class="muted">{data ? `${count(data.length)} waiting, the longest first.` : "Loading…"}</p>
        </div>
      </header>
      <QuestionCards open={data ?? []} limit={limit} inInbox />
      {data?.length === 0 && (
        <Empty title="Nothing is waiting">
          Approvals, requests for input and calls with an unknown outcome appear here.
        </Empty>
      )}
      {data && data.length > limit && (
        <button type="button" onClick={() => setLimit(limit + CARDS)}>
          Show more
        </button>
      )}
      <Problem error={error} floating />
    </div>
  );
}
