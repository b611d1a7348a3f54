import {
  type Created,
  type Entry,
  type GraphPlan,
  itemId,
  itemsKey,
  type OnlyTask,
  type RunState,
  recorded,
} from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import { Topology } from "../../../machines/topology.ts";
import { codec } from "../../base/codec.ts";
import type { Runnable } from "../../base/runnable.ts";
import type { CallSetting } from "../../tools/context.ts";
import type { Graph } from "./graph.ts";
import { locateTask } from "./slot.ts";

/** The beginning of a run in which all that one task was given has happened already. */
export function rerunOf(
  origin: RunState,
  task: string,
  graph: Runnable | undefined,
  {
    repeatEffects = false,
    source = "library",
  }: { readonly repeatEffects?: boolean; readonly source?: Created["source"] },
): [Created, Entry[]] {
  const { id, created } = origin;
  if (created.isWorkflow)
    throw new TroupeError(
      "INVALID_OPTION",
      `Run "${id}" is a workflow, whose steps cannot run alone. Fork it instead.`,
    );
  if (graph?.kind !== "graph")
    throw new TroupeError("UNKNOWN_AGENT", `Run "${id}" is not of a graph that this runtime has.`);
  const { only, entries } = inputsOf(origin, task, (graph as Graph).plan, repeatEffects);
  const fresh = {
    at: Date.now(),
    parent: undefined,
    traceparent: undefined,
    sessionId: undefined,
    whenBusy: undefined,
    deadline: undefined,
    source,
    forkOf: { id },
    // Its caller has asked for the effect to be repeated, so the origin's unknown effects do not hold it back.
    firstRoot: undefined,
  };
  return [{ ...created, ...fresh, options: codec.encode({ only }, "") }, entries];
}

function inputsOf(
  origin: RunState,
  id: string,
  plan: GraphPlan<CallSetting>,
  repeatEffects: boolean,
): { only: OnlyTask; entries: Entry[] } {
  const { name, inputs } = locateTask(origin, id);
  const { work } = plan.topology.tasks.get(name) ?? {};
  if (!work)
    throw new TroupeError("GRAPH_CHANGED", `Graph "${origin.created.agent}" no longer has the task "${name}".`);
  if (!origin.tasks.hasStarted(name))
    throw new TroupeError(
      "UNKNOWN_TASK",
      `Task "${name}" of run "${origin.id}" never started, so it has no stored inputs.`,
    );
  if (!repeatEffects && !("effect" in work && work.effect === "read")) {
    throw new TroupeError(
      "FORK_REPEATS_EFFECTS",
      `Task "${name}" is not a read, so running it again may repeat its effects. Pass repeatEffects: true.`,
    );
  }

  const entries = inputs.from.map((task): Entry => {
    if (origin.tasks.ended.get(task)?.status !== "succeeded")
      return { type: "task.finished", task, status: "skipped", ms: 0 };
    return {
      type: "task.finished",
      task,
      status: "succeeded",
      value: codec.encode(origin.tasks.resultOf(task, codec), task),
      ms: 0,
    };
  });
  entries.push({ type: "task.started", task: name });
  if (inputs.item) {
    const items = origin.records.get(itemsKey(name)) ?? [];
    entries.push(recorded(itemsKey(name), items));
    for (const index of items.keys()) {
      if (index !== inputs.item.index)
        entries.push({ type: "task.finished", task: itemId(name, index), status: "skipped", ms: 0 });
    }
  }
  return { only: { id, name, from: inputs.from }, entries };
}

/** The part of a graph that such a run has: the task, and those whose results it reads. */
export function narrowed<Setting>(plan: GraphPlan<Setting>, { name, from }: OnlyTask): GraphPlan<Setting> {
  const tasks = [...from, name].map((kept) => {
    const task = plan.topology.tasks.get(kept);
    if (!task) throw new TroupeError("GRAPH_CHANGED", `The graph no longer has the task "${kept}".`);
    const alone = { ...task, after: [], afterAny: [], optional: false };
    // The others only lend their results. Not even a fork from before those may run them.
    return kept === name ? { ...alone, after: from } : { ...alone, when: () => false };
  });
  return { ...plan, topology: new Topology(tasks, `Task "${name}"`) };
}
