import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { RunStatus } from "../../machines/run.ts";
import type { AgentInfo } from "../../src/runtime/registry.ts";
import { get, type RunList, runsPath } from "../api.ts";
import { count, dollars, linkTo, statusOf, textOf, tokens } from "../format.ts";
import { useCaller, useGet, useLoad } from "../hooks.ts";
import { Empty, Problem, Status, Time } from "../parts/basics.tsx";

const PAGE = 50;
/** A search waits for this pause in typing, and is repeated at this pace. */
const TYPING_MS = 200;
const SEARCH_AGAIN_MS = 5000;
const TABS: readonly RunStatus[] = [
  "RUNNING",
  "PAUSED",
  "READY",
  "SUCCEEDED",
  "FAILED",
  "CANCELLED",
  "REJECTED",
  "TIMEOUT",
];

interface RuntimeStatus {
  readonly load?: { queued: number; running: number; slots: number };
  readonly tools?: { tool: string; status: string }[];
}

/** `user:`, `agent:` and `tenant:` name a filter. The other words are looked for in the runs' text. */
function filtersIn(search: string): Record<string, string> {
  const filters: Record<string, string> = {};
  const text = search.replace(/(?<!\S)(user|agent|tenant):(\S+)/g, (_, name, value) => {
    filters[name === "agent" ? name : `${name}Id`] = value;
    return "";
  });
  return { ...filters, text: text.trim() };
}

async function findRuns(key: string): Promise<RunList> {
  const { q = "", status, cursor } = Object.fromEntries(new URLSearchParams(key));
  const { agents } = q ? await get<{ agents: AgentInfo[] }>("agents") : { agents: [] };
  const filters = agents.some(({ name }) => name === q) ? { agent: q } : filtersIn(q);
  // A search may be for a child, by its id or its agent.
  const query = { ...filters, roots: !q, cursor, limit: PAGE };
  if (status !== "TIMEOUT") return get(runsPath({ ...query, status }));
  // A run that went past its `timeoutMs` is FAILED, but it is looked for here too. Each list has its own cursor.
  const cursors: (string | null)[] = cursor ? JSON.parse(cursor) : ["", ""];
  const pages = await Promise.all(
    ["TIMEOUT", "FAILED"].map((wanted, n) =>
      cursors[n] === null
        ? ({ runs: [] } as RunList)
        : get<RunList>(runsPath({ ...query, status: wanted, cursor: cursors[n] })),
    ),
  );
  const runs = pages
    .flatMap((page) => page.runs)
    .filter((run) => run.status === "TIMEOUT" || run.error?.code === "RUN_TIMEOUT");
  const next = pages.map((page) => page.cursor ?? null);
  return {
    runs: runs.sort((a, b) => b.createdAt.localeCompare(a.createdAt)),
    cursor: next.some(Boolean) ? JSON.stringify(next) : undefined,
  };
}

export function Board({ query }: { query: URLSearchParams }): JSX.Element {
  const { data, error } = useLoad(query.toString(), findRuns, query.has("q") ? SEARCH_AGAIN_MS : undefined);
  const { isOperator } = useCaller();
  const linkWith = (name: string, value: string | undefined): string => {
    const next = new URLSearchParams(query);
    next.delete("cursor");
    if (value) next.set(name, value);
    else next.delete(name);
    return `#/?${next}`;
  };
  return (
    <>
      <header class="page">
        <h1>Runs</h1>
      </header>
      {isOperator && <Load />}
      <div class="toolbar">
        <nav aria-label="Status">
          {[undefined, ...TABS].map((status) => (
            <a
              key={status}
              href={linkWith("status", status)}
              aria-current={status === (query.get("status") ?? undefined) ? "page" : undefined}
            >
              {status?.toLowerCase() ?? "all"}
            </a>
          ))}
        </nav>
        <Search text={query.get("q") ?? ""} linkFor={(text) => linkWith("q", text)} />
      </div>
      <Problem error={error} floating={data !== undefined} />
      {!data && !error && <p class="muted">Loading…</p>}
      {data?.runs.length === 0 &&
        !data.cursor &&
        (query.size > 0 ? (
          <Empty title="No run matches">
            <a href="#/">Show all runs</a>
          </Empty>
        ) : (
          <Empty title={isOperator ? "No runs yet" : "No runs of your own yet"}>
            <a href="#/chat">Try an agent</a>, or start one from your code.
          </Empty>
        ))}
      {Boolean(data?.runs.length) && (
        <table>
          <thead>
            <tr>
              <th>Status</th>
              <th>Agent</th>
              <th>Input</th>
              <th>User</th>
              <th class="number">Tokens</th>
              <th class="number">Cost</th>
              <th class="number">Started</th>
            </tr>
          </thead>
          <tbody>
            {data?.runs.map((run) => (
              <tr key={run.id}>
                <td>
                  <Status status={statusOf(run, error !== undefined)} />
                </td>
                <td>
                  <a href={linkTo(run.id)}>
                    {run.agent}{" "}
                    {(run.parentId ?? run.forkOf) && <small class="muted">{run.parentId ? "child" : "fork"}</small>}
                  </a>
                </td>
                <td class="fill">{textOf(run.input).slice(0, 200)}</td>
                <td class="muted user">{run.userId}</td>
                <td class="number">{tokens(run)}</td>
                <td class="number">{dollars(run.usage.costUsd)}</td>
                <td class="number muted">
                  <Time iso={run.createdAt} />
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      )}
      {data?.cursor && (
        <p>
          <a href={linkWith("cursor", data.cursor)}>Older runs</a>
        </p>
      )}
    </>
  );
}

function Search({ text, linkFor }: { text: string; linkFor(text: string): string }): JSX.Element {
  const [typed, setTyped] = useState<string>();
  useEffect(() => setTyped((draft) => (draft?.trim() === text ? draft : undefined)), [text]);
  useEffect(() => {
    if (typed === undefined) return;
    const timer = setTimeout(() => location.replace(linkFor(typed.trim())), TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  return (
    <input
      type="search"
      aria-label="Search"
      placeholder="Words, user:…, agent:…, tenant:…"
      value={typed ?? text}
      onInput={(event) => setTyped(event.currentTarget.value)}
    />
  );
}

function Load(): JSX.Element | null {
  const { load, tools = [] } = useGet<RuntimeStatus>("status").data ?? {};
  if (!load) return null;
  const down = tools.filter(({ status }) => status === "unhealthy");
  return (
    <div class="tiles">
      <div>
        <span>Workers busy</span>
        <strong>
          {load.running} <small>of {load.slots}</small>
        </strong>
        <progress value={load.running} max={load.slots} />
      </div>
      <div>
        <span>Queued</span>
        <strong>{count(load.queued)}</strong>
      </div>
      <div class={down.length > 0 ? "failed" : ""}>
        <span>Healthy tools</span>
        <strong>
          {tools.length === 0 ? (
            <small>none is checked</small>
          ) : (
            <>
              {tools.length - down.length} <small>of {tools.length}</small>
            </>
          )}
        </strong>
        {down.length > 0 && <span>Withdrawn: {down.map(({ tool }) => tool).join(", ")}</span>}
      </div>
    </div>
  );
}
