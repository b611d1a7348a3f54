import type { JSX } from "preact";
import { RUN_STATUSES, type RunStatus, runMachine } from "../../machines/run.ts";
import { Diagram, type Edge } from "./diagram.tsx";

const PLACES: Record<RunStatus, [column: number, row: number]> = {
  PENDING: [0, 1],
  READY: [1, 1],
  RUNNING: [2, 1],
  SUCCEEDED: [3, 1],
  REJECTED: [0, 0],
  TIMEOUT: [1, 0],
  FAILED: [3, 0],
  PAUSED: [2, 2],
  CANCELLED: [3, 3],
};

/** The arrows are the machine's own. */
const EDGES: Edge[] = Object.values(runMachine.root.states).flatMap((state) =>
  [state, ...Object.values(state.states)]
    .flatMap(({ transitions }) => [...transitions.values()].flat())
    .flatMap(({ target = [] }) => target.filter(({ parent }) => parent === runMachine.root))
    .map(({ key }) => ({ from: state.key, to: key })),
);

export function Lifecycle({ status }: { status: string }): JSX.Element {
  const nodes = RUN_STATUSES.map((id) => ({
    id,
    column: PLACES[id][0],
    row: PLACES[id][1],
    kind: id === status ? `${id.toLowerCase()} current` : "other",
  }));
  return (
    <div class="lifecycle">
      <Diagram label={`The lifecycle of a run. This one is ${status}.`} nodes={nodes} edges={EDGES} width={88} />
    </div>
  );
}
