import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Run, TaskView } from "../../actors/index.ts";
import type { TaskReport } from "../../src/agents/graphs/slot.ts";
import { duration, linkTo, textOf } from "../format.ts";
import { useAgents, useCaller, usePartOf } from "../hooks.ts";
import { Facts, Panel, Problem, Status, Value } from "./basics.tsx";
import { Diagram, type DiagramNode, type Edge } from "./diagram.tsx";
import { ActionButton, startCopy } from "./run-actions.tsx";

/** Each task stands one column after the last that it waits for. A layout library takes seconds on 1,000 tasks. */
function layOut(tasks: readonly TaskView[]): { nodes: DiagramNode[]; edges: Edge[] } {
  const edges = tasks.flatMap(({ name, after, afterAny }): Edge[] => [
    ...after.map((from) => ({ from, to: name })),
    ...afterAny.map((from) => ({ from, to: name, dashed: true })),
  ]);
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
  const nodes = tasks.map(({ name, status }): DiagramNode => {
    // The items of a fan-out stand under their task.
    const column = columns.get(name.replace(/\[\d+\]$/, "")) ?? 0;
    rows[column] = (rows[column] ?? -1) + 1;
    return { id: name, column, row: rows[column], kind: status };
  });
  return { nodes, edges };
}

export function Tasks({ run, tasks }: { run: Run; tasks: readonly TaskView[] }): JSX.Element {
  const [selected, select] = useState<string>();
  const statuses = [...new Set(tasks.map(({ status }) => status))].sort();
  const named = (status: string): string[] => tasks.filter((task) => task.status === status).map(({ name }) => name);
  return (
    <Panel
      title="Tasks"
      aside={
        <select
          aria-label="Task"
          value={selected ?? ""}
          onChange={(event) => select(event.currentTarget.value || undefined)}
        >
          <option value="">Find a task</option>
          {statuses.map((status) => (
            <optgroup key={status} label={status}>
              {named(status).map((name) => (
                <option key={name} value={name}>
                  {name}
                </option>
              ))}
            </optgroup>
          ))}
        </select>
      }
    >
      <p class="muted">
        {statuses.map((status) => `${named(status).length} ${status}`).join(" · ")}
        {tasks.some(({ afterAny }) => afterAny.length > 0) && " · a task with dashed arrows waits for any one of them"}
      </p>
      <Diagram
        label="The tasks, and what each waits for"
        {...layOut(tasks)}
        width={140}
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
  const { data: slot, error } = usePartOf<TaskReport>(run, "tasks", name);
  const { data: { agents = [] } = {} } = useAgents();
  const { isOperator } = useCaller();
  const isGraph = !agents.some(({ name, kind }) => name === run.agent && kind === "workflow");
  if (!slot) return <Problem error={error} />;
  const shown = (value: unknown): JSX.Element | undefined =>
    value === undefined ? undefined : <Value value={value} />;
  const help = "A new run does this one task again, with what it was given here.";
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
          isGraph && (
            <ActionButton
              run={run}
              action={{ verb: "Run again alone", help, path: ["tasks", name, "rerun"], perform: startCopy }}
              isOffered={isOperator && (slot.status === "succeeded" || slot.status === "failed")}
            />
          )
        )}
      </header>
      <Problem error={slot.error} />
      <Facts
        facts={{
          Input: shown(slot.input),
          Item: shown(slot.item),
          Output: shown(slot.output),
          "Earlier results": isGraph && textOf(slot.results) !== "{}" ? shown(slot.results) : undefined,
        }}
      />
    </div>
  );
}
