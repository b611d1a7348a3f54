import type { JSX } from "preact";
import type { ScheduleInfo } from "../../src/runtime/schedules/schedule.ts";
import { count, dollars, exactly } from "../format.ts";
import { useCaller, useGet } from "../hooks.ts";
import { Panel, Problem, Time } from "../parts/basics.tsx";

const DAYS = 30;
const DAY_MS = 86_400_000;
const REFRESH_MS = 10_000;
/** Smaller agents and tenants than these share one bar. */
const MAX_BARS = 10;
const GROUPS = { day: "day (UTC)", agent: "agent", tenantId: "tenant" };

type Group = keyof typeof GROUPS;
type CostRow = Partial<Record<Group, string>> & { readonly costUsd?: number };

interface Bar {
  readonly label: string;
  readonly costUsd: number | undefined;
}

export function Overview(): JSX.Element {
  const { isOperator, readsUsage } = useCaller();
  return (
    <div class="narrow">
      <header class="page">
        <div>
          <h1>Overview</h1>
          <p class="muted">
            Costs are those of {!readsUsage && "your"} model calls with a known price, in the last {DAYS} days.
          </p>
        </div>
      </header>
      {isOperator && <Schedules />}
      <CostChart by="day" />
      <CostChart by="agent" />
      {isOperator && <CostChart by="tenantId" />}
    </div>
  );
}

function sumOf(rows: readonly CostRow[]): number | undefined {
  return rows.reduce<number | undefined>(
    (sum, { costUsd }) => (costUsd === undefined ? sum : (sum ?? 0) + costUsd),
    undefined,
  );
}

function barsOf(rows: readonly CostRow[], by: Group): Bar[] {
  const bars = rows.map((row): Bar => ({ label: row[by] ?? "none", costUsd: row.costUsd }));
  if (by === "day") return bars.toReversed();
  bars.sort((a, b) => (b.costUsd ?? 0) - (a.costUsd ?? 0));
  const rest = bars.length > MAX_BARS + 1 ? bars.splice(MAX_BARS) : [];
  return rest.length > 0 ? [...bars, { label: `${count(rest.length)} others`, costUsd: sumOf(rest) }] : bars;
}

function CostChart({ by }: { by: Group }): JSX.Element {
  const since = new Date(Date.now() - (DAYS - 1) * DAY_MS).toISOString().slice(0, 10);
  const { data, error } = useGet<{ usage: CostRow[] }>(`usage?by=${by}&since=${since}`, REFRESH_MS);
  const bars = barsOf(data?.usage ?? [], by);
  const most = Math.max(...bars.map(({ costUsd = 0 }) => costUsd)) || 1;
  return (
    <Panel
      title={`Cost by ${GROUPS[by]}`}
      aside={by === "day" && bars.length > 0 && <span>{dollars(sumOf(bars))} in all</span>}
    >
      <Problem error={error} />
      {bars.length === 0 && !error && <p class="muted">{data ? "No model has been called." : "Loading…"}</p>}
      <ul class="chart running">
        {bars.map(({ label, costUsd }) => (
          <li key={label}>
            <span title={label}>{label}</span>
            <span class="track">
              {Boolean(costUsd) && <span style={{ width: `${((costUsd ?? 0) / most) * 100}%` }} />}
            </span>
            <span class="number">{dollars(costUsd)}</span>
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
        <p key={name} class="byline">
          <a href={`#/?${new URLSearchParams({ q: name })}`}>{name}</a>
          <span>
            next <Time iso={nextAt} />
          </span>
          <span>{exactly(nextAt)}</span>
        </p>
      ))}
    </Panel>
  );
}
