import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Run } from "../../actors/run.ts";
import type { TaskView } from "../../actors/task-view.ts";
import type { TaskReport } from "../../src/graphs/slot.ts";
import { post, runPath } from "../api.ts";
import { duration, linkTo } from "../format.ts";
import { useAction, useGet } from "../hooks.ts";
import { Facts, Panel, Problem, Status, Value } from "./basics.tsx";
import { Diagram, type Edge, type Node } from "./diagram.tsx";

/** Each task stands one column after the last that it waits for. A layout library takes seconds on 1,000 tasks. */
function layOut(tasks: readonly TaskView[]): { nodes: Node[]; edges: Edge[] } {
  const edges = tasks.flatMap(({ name, after, afterAny }): Edge[] => {
    const whole = /^(.*)\[\d+\]$/.exec(name)?.[1];
    return [
      ...after.map((from) => ({ from, to: name })),
      ...afterAny.map((from) => ({ from, to: name, dashed: true })),
      ...(whole ? [{ from: whole, to: name }] : []),
    ];
  });
  const next = new Map(tasks.map(({ name }) => [name, [] as string[]]));
  const waits = new Map<string, number>();
  for (const { from, to } of edges) {
    next.get(from)?.push(to);
    waits.set(to, (waits.get(to) ?? 0) + 1);
  }
  const columns = new Map(tasks.filter(({ name }) => !waits.has(name)).map(({ name }) => [name, 0]));
  for (const [name, column] of columns) {
    for (const to of next.get(name) ?? []) {
      waits.set(to, (waits.get(to) ?? 0) - 1);
      if (waits.get(to) === 0) columns.set(to, column + 1);
    }
  }
  const rows: number[] = [];
  const nodes = tasks.map(({ name, status }): Node => {
    const column = columns.get(name) ?? 0;
    rows[column] = (rows[column] ?? -1) + 1;
    return { id: name, column, row: rows[column], kind: status };
  });
  return { nodes, edges };
}

export function Tasks({ run, tasks }: { run: Run; tasks: readonly TaskView[] }): JSX.Element {
  const [selected, select] = useState<string>();
  const done = tasks.filter(({ status }) => status === "succeeded").length;
  return (
    <Panel
      title="Tasks"
      aside={
        <span class="muted">
          {done} of {tasks.length} succeeded · dashed: waits for any one
        </span>
      }
    >
      <Diagram
        label="The tasks, and what each waits for"
        {...layOut(tasks)}
        width={124}
        selected={selected}
        onSelect={select}
      />
      {selected === undefined ? (
        <p class="muted">Choose a task to see what it was given and what it gave.</p>
      ) : (
        <Slot key={selected} run={run} name={selected} />
      )}
    </Panel>
  );
}

function Slot({ run, name }: { run: Run; name: string }): JSX.Element {
  const { data: slot, error } = useGet<TaskReport>(runPath(run.id, "tasks", name));
  const again = useAction();
  if (!slot) return <Problem error={error} />;
  const shown = (value: unknown): JSX.Element | undefined =>
    value === undefined ? undefined : <Value value={value} />;
  const rerun = async (): Promise<void> => {
    location.hash = linkTo((await post<Run>(runPath(run.id, "tasks", name, "rerun"))).id);
  };
  return (
    <div class="slot">
      <header>
        <h3>
          <code>{name}</code> <Status status={slot.status} />{" "}
          {slot.durationMs !== undefined && <span class="muted">{duration(slot.durationMs)}</span>}
        </h3>
        {slot.runId ? (
          <a href={linkTo(slot.runId)}>Open its run</a>
        ) : (
          <button type="button" disabled={again.busy} onClick={() => again.act(rerun)}>
            Run again alone
          </button>
        )}
      </header>
      <Problem error={again.error ?? slot.error} />
      <Facts
        facts={{
          Input: shown(slot.input),
          Item: shown(slot.item),
          "Earlier results": shown(slot.results),
          Output: shown(slot.output),
        }}
      />
    </div>
  );
}
