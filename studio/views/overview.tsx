import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { ScheduleInfo } from "../../src/runtime/schedules/schedule.ts";
import { dollars, when } from "../format.ts";
import { useGet, useIsOperator } from "../hooks.ts";
import { Panel, Problem } from "../parts/basics.tsx";

const DAYS = 30;
const DAY_MS = 86_400_000;
const REFRESH_MS = 10_000;
const GROUPS = { day: "day (UTC)", agent: "agent", tenantId: "tenant" };

type Group = keyof typeof GROUPS;
type CostRow = Partial<Record<Group, string>> & { readonly costUsd?: number };

export function Overview(): JSX.Element {
  const isOperator = useIsOperator();
  return (
    <div class="narrow">
      <header class="page">
        <div>
          <h1>Overview</h1>
          <p class="muted">What model calls with a known price have cost in the last {DAYS} days.</p>
        </div>
      </header>
      <CostChart by="day" />
      <CostChart by="agent" />
      {isOperator && <CostChart by="tenantId" />}
      {isOperator && <Schedules />}
    </div>
  );
}

function CostChart({ by }: { by: Group }): JSX.Element {
  const [since] = useState(() => new Date(Date.now() - (DAYS - 1) * DAY_MS).toISOString().slice(0, 10));
  const { data, error } = useGet<{ usage: CostRow[] }>(`usage?by=${by}&since=${since}`, REFRESH_MS);
  const given = data?.usage ?? [];
  const rows = by === "day" ? given : given.toSorted((a, b) => (b.costUsd ?? 0) - (a.costUsd ?? 0));
  const most = rows.reduce((max, { costUsd = 0 }) => Math.max(max, costUsd), 0) || 1;
  return (
    <Panel title={`Cost by ${GROUPS[by]}`}>
      <Problem error={error} />
      {data && rows.length === 0 && <p class="muted">No model has been called.</p>}
      <ul class="chart running">
        {rows.map((row) => (
          <li key={row[by]}>
            <span>{row[by] ?? "none"}</span>
            <span class="track">
              <span style={{ width: `${((row.costUsd ?? 0) / most) * 100}%` }} />
            </span>
            <span class="number">{dollars(row.costUsd)}</span>
          </li>
        ))}
      </ul>
    </Panel>
  );
}

function Schedules(): JSX.Element {
  const { data, error } = useGet<{ schedules: ScheduleInfo[] }>("schedules", REFRESH_MS);
  return (
    <Panel title="Schedules">
      <Problem error={error} />
      {data?.schedules.length === 0 && <p class="muted">This runtime has none.</p>}
      {data?.schedules.map(({ name, nextAt }) => (
        <p key={name}>
          <a href={`#/?${new URLSearchParams({ q: name })}`}>{name}</a> runs next at {new Date(nextAt).toLocaleString()}{" "}
          <span class="muted">{when(new Date(nextAt).toISOString())}</span>
        </p>
      ))}
    </Panel>
  );
}
