import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Run } from "../../actors/index.ts";
import { duration, isActive, linkTo, statusOf, tokens } from "../format.ts";
import { useRun } from "../hooks.ts";
import { Status } from "./basics.tsx";

/** How many children are read at a time. */
const PAGE = 20;

/** From a run's start to its end, or to now. */
function spanOf(run: Run): [start: number, end: number] {
  return [Date.parse(run.createdAt), isActive(run) ? Date.now() : Date.parse(run.updatedAt)];
}

/** A run and its children, each with a bar on the same scale of time. */
export function Timeline({ run, isStale }: { run: Run; isStale: boolean }): JSX.Element {
  return (
    <ul class="tree">
      <Row run={run} top={run} isStale={isStale} />
    </ul>
  );
}

interface Props {
  readonly run: Run;
  /** The run that sets the scale. */
  readonly top: Run;
}

function Children({ run, top }: Props): JSX.Element {
  const [shown, setShown] = useState(PAGE);
  const children = run.children ?? [];
  return (
    <ul class="tree">
      {children.slice(0, shown).map(({ id, agent }) => (
        <Child key={id} id={id} agent={agent} top={top} />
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

function Child({ id, agent, top }: { id: string; agent: string; top: Run }): JSX.Element {
  const { data: run, error } = useRun(id);
  return run ? (
    <Row run={run} top={top} isStale={error !== undefined} />
  ) : (
    <li>
      <a href={linkTo(id)}>{agent}</a>
    </li>
  );
}

function Row({ run, top, isStale }: Props & { isStale: boolean }): JSX.Element {
  const [first, last] = spanOf(top);
  const [start, end] = spanOf(run);
  const share = (ms: number): string => `${(ms / (last - first || 1)) * 98}%`;
  return (
    <li>
      <div>
        {run === top ? run.agent : <a href={linkTo(run.id)}>{run.agent}</a>}
        <Status status={statusOf(run, isStale)} />
        <span class="muted">
          {duration(end - start)} · {tokens(run)} tokens
        </span>
        <span class={`track ${run.status.toLowerCase()}`}>
          <span style={{ marginLeft: share(start - first), width: share(end - start) }} />
        </span>
      </div>
      {run.children && <Children run={run} top={top} />}
    </li>
  );
}
