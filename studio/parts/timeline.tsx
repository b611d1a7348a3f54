import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Run } from "../../actors/index.ts";
import { duration, isActive, linkTo, statusOf, tokens } from "../format.ts";
import { useRun } from "../hooks.ts";
import { Status } from "./basics.tsx";

/** How many children are read at a time. */
const PAGE = 20;

type Span = readonly [start: number, end: number];

/** From a run's start to its end, or to now. */
function spanOf(run: Run, now: number): Span {
  const start = Date.parse(run.createdAt);
  return [start, Math.max(start, isActive(run) ? now : Date.parse(run.updatedAt))];
}

/** A run and its children, each with a bar on the same scale of time. */
export function Timeline({ run, isStale }: { run: Run; isStale: boolean }): JSX.Element {
  return (
    <ul class="tree">
      <Row run={run} scale={spanOf(run, Date.now())} isStale={isStale} isTop />
    </ul>
  );
}

interface Props {
  readonly run: Run;
  /** That of the run at the top. */
  readonly scale: Span;
}

function Children({ run, scale }: Props): JSX.Element {
  const [shown, setShown] = useState(PAGE);
  const children = run.children ?? [];
  return (
    <ul class="tree">
      {children.slice(0, shown).map(({ id, agent }) => (
        <Child key={id} id={id} agent={agent} scale={scale} />
      ))}
      {children.length > shown && (
        <li>
          <button type="button" onClick={() => setShown(shown + PAGE)}>
            {children.length - shown} more
          </button>
        </li>
      )}
    </ul>
  );
}

function Child({ id, agent, scale }: { id: string; agent: string; scale: Span }): JSX.Element {
  const { data: run, error } = useRun(id);
  return run ? (
    <Row run={run} scale={scale} isStale={error !== undefined} />
  ) : (
    <li>
      <a href={linkTo(id)}>{agent}</a>
    </li>
  );
}

function Row({ run, scale, isStale, isTop }: Props & { isStale: boolean; isTop?: boolean }): JSX.Element {
  const [first, last] = scale;
  const [start, end] = spanOf(run, last);
  const share = (ms: number): string => `${(ms / (last - first || 1)) * 98}%`;
  return (
    <li>
      <div>
        {isTop ? run.agent : <a href={linkTo(run.id)}>{run.agent}</a>}
        <Status status={statusOf(run, isStale)} />
        <span class="muted">
          {duration(end - start)} · {tokens(run)} tokens
        </span>
        <span class={`track ${run.status.toLowerCase()}`}>
          <span style={{ marginLeft: share(start - first), width: share(end - start) }} />
        </span>
      </div>
      {run.children && <Children run={run} scale={scale} />}
    </li>
  );
}
