import { type RunState, readRun, reportsOf, type StoreConnection } from "../../../actors/index.ts";
import type { Reply } from "../../models/model.ts";

/** Why the run's answer cannot stand in for another run's, if it cannot. */
export async function obstacleIn(run: RunState, store: StoreConnection): Promise<string | undefined> {
  const own = ownObstacleIn(run) ?? shortfallOf(run);
  if (own) return `"${run.created.agent}" ${own}`;
  for (const { id, agent, isRemote } of run.hasChildren ? run.family.children.values() : []) {
    if (isRemote) return `"${agent}" is remote, so what it did is not known`;
    const child = await readRun(store, id);
    const obstacle = hasSucceeded(child) ? await obstacleIn(child, store) : `"${agent}" did not succeed`;
    if (obstacle) return obstacle;
  }
  return undefined;
}

export function hasSucceeded(run: RunState | undefined): run is RunState {
  return run?.standing.stage.name === "SUCCEEDED";
}

function ownObstacleIn({ steers, questions, hasEffects, calls, records }: RunState): string | undefined {
  if (steers.length > 0) return "was steered";
  if (questions.size > 0) return "paused";
  if (hasEffects) return "called a tool that is not a read";
  for (let turn = 1; records.has(`reply:${turn}`); turn++) {
    const { opaque, sources } = records.get(`reply:${turn}`) as Reply;
    if (opaque?.toolChars || sources) return "used a provider's own tool";
  }
  for (const { tool, result } of calls.values()) {
    if (result?.isError) return `got an error from "${tool}"`;
    if (result?.state ?? result?.metadata) return `changed its state or metadata in "${tool}"`;
  }
  return undefined;
}

/** Another run may do better. */
function shortfallOf(run: RunState): string | undefined {
  const { reflection, verification } = reportsOf(run) ?? {};
  if (reflection && reflection.status !== "passed") return "gave an answer that did not pass its evaluator";
  const isUnverified = verification?.status === "incomplete" || verification?.status === "unsupported";
  return isUnverified ? "gave an answer that could not be verified" : undefined;
}
