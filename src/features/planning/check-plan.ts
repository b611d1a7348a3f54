import type { RunState } from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import { stepOptionsOf } from "../../pipeline/state.ts";
import { INTENT_KEY } from "./intent.ts";
import type { PlanAgent } from "./options.ts";
import { type Role, roleOf } from "./roster.ts";

/** Throws, by name, if work that a stored plan has yet to do needs a sub-agent or a tool that the agent has lost. */
export function checkPlan(run: RunState, agent: PlanAgent): void {
  const gone = (role: Role, name: string, who: string): TroupeError =>
    new TroupeError(
      role === "agent" ? "UNKNOWN_AGENT" : "UNKNOWN_TOOL",
      `${who} needs the ${role} "${name}", which agent "${agent.name}" no longer has. ` +
        `Restore the ${role} and resume, or cancel the run.`,
    );
  const { all } = agent.toolbox;
  // A sub-task's own run can be recovered without its parent.
  const lost = run.created.parent && stepOptionsOf(run.created).subTask?.tools.find((name) => !all.has(name));
  if (lost) throw gone("tool", lost, `Run "${run.id}", a sub-task,`);

  for (const task of run.records.get(INTENT_KEY)?.tasks ?? []) {
    if (run.tasks.ended.has(task.name)) continue;
    const role = task.agent === undefined ? "tool" : "agent";
    for (const name of task.agent === undefined ? task.tools : [task.agent]) {
      const tool = all.get(name);
      if (!tool || roleOf(tool) !== role) throw gone(role, name, `Task "${task.name}" in the plan of run "${run.id}"`);
    }
  }
}
