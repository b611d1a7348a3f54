import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Run } from "../../actors/index.ts";
import { linkTo, tokens } from "../format.ts";
import { useRun } from "../hooks.ts";
import { Status } from "./basics.tsx";

/** How many children are read at a time. */
const PAGE = 20;

export function Children({ run }: { run: Run }): JSX.Element {
  const [shown, setShown] = useState(PAGE);
  const children = run.children ?? [];
  return (
    <ul class="tree">
      {children.slice(0, shown).map(({ id, agent }) => (
        <Child key={id} id={id} agent={agent} />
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

function Child({ id, agent }: { id: string; agent: string }): JSX.Element {
  const { data: run } = useRun(id);
  return (
    <li>
      <div>
        <a href={linkTo(id)}>{agent}</a>
        {run && (
          <>
            <Status status={run.status} />
            <span class="muted">{tokens(run)} tokens</span>
          </>
        )}
      </div>
      {run?.children && <Children run={run} />}
    </li>
  );
}
