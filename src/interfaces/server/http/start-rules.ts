// Which agents users may start, and with which options.

import { TroupeError } from "../../../../machines/error.ts";
import type { Runnable } from "../../../base/runnable.ts";
import type { RunOptions } from "../../../runtime/executor/run-options.ts";
import type { AgentInfo } from "../../../runtime/registry.ts";
import type { Runtime } from "../../../runtime/runtime.ts";
import { isTickId } from "../../../runtime/schedules/schedule.ts";

/** How the runtime's own ids begin. A child's can be worked out from its parent's, so a user could take it first. */
const OWN_ID_PREFIX = "run_";

/**
 * The agents that users may start. A runtime also lists those that its tools call, and to start one of these would get
 * round the approvals and policies above it.
 */
export function agentsForUsers(runtime: Runtime, chosen: readonly (Runnable | string)[] | undefined): AgentInfo[] {
  const all = runtime.agents();
  if (!chosen) return all.slice(0, 1);
  const names = new Set(chosen.map((agent) => (typeof agent === "string" ? agent : agent.name)));
  for (const name of names) {
    if (all.some((agent) => agent.name === name)) continue;
    const message = `The server's \`agents\` has "${name}", and its runtime does not. List it in createRuntime's \`agents\` too.`;
    throw new TroupeError("INVALID_OPTION", message);
  }
  return all.filter(({ name }) => names.has(name));
}

/** The runtime itself keeps a caller from outside from raising a budget. */
export function checkUserMayAsk(
  user: Pick<RunOptions, "tenantId" | "userId" | "scopes">,
  agent: AgentInfo,
  asked: RunOptions,
): void {
  if ((asked.userId ?? user.userId) !== user.userId) throw forbidden("A run cannot be started for another user.");
  if ((asked.tenantId ?? user.tenantId) !== user.tenantId)
    throw forbidden("Only the operator can name a tenant. Leave `tenantId` out.");
  const lacking = asked.scopes?.find((scope) => !user.scopes?.includes(scope));
  if (lacking !== undefined) throw forbidden(`You do not have the scope "${lacking}".`);
  if (asked.id?.startsWith(OWN_ID_PREFIX))
    throw forbidden(`Ids that begin with "${OWN_ID_PREFIX}" are the runtime's own. Choose another.`);
  if (asked.id && isTickId(asked.id)) throw forbidden("Ids of the form NAME@TIME are for schedules. Choose another.");
  if (asked.model !== undefined) throw forbidden("Only the operator can choose a run's model. Leave `model` out.");
  if ((asked.priority ?? 0) > 0) throw forbidden("Only the operator can set a priority above 0.");
  if (asked.timeoutMs === undefined) return;
  if (agent.kind === "remote") throw forbidden("Only the operator can set the timeoutMs of a remote agent.");
  if (asked.timeoutMs > (agent.timeoutMs ?? Number.POSITIVE_INFINITY))
    throw forbidden(`Only the operator can set a timeoutMs above the agent's ${agent.timeoutMs}.`);
}

export function forbidden(message: string): TroupeError {
  return new TroupeError("FORBIDDEN", message);
}
