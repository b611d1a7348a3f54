import type { ChildExecutor, ChildRef, Supervisor } from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import { codec } from "../../base/codec.ts";
import { Vault } from "../../features/safety/vault.ts";
import type { StepOptions } from "../creation.ts";
import { traced } from "../telemetry/observe.ts";
import type { Executor } from "./executor.ts";
import type { Router } from "./router.ts";

/** Puts what parents ask of their children to the executors, by the same ways as any caller's requests. */
export function childCalls(router: Router, supervisor: Supervisor): ChildExecutor {
  /** A child stays where it was made. To look for it elsewhere would be to make it twice, or to cancel nothing. */
  function homeOf({ id, agent, isRemote = false }: ChildRef): Executor {
    if (isRemote === router.isRemote(agent)) return router.forAgent(agent);
    const needed = isRemote ? `remoteAgent({ name: "${agent}" }) and a transport` : `the agent "${agent}" itself`;
    throw new TroupeError("UNKNOWN_AGENT", `To reach the child run "${id}", this runtime needs ${needed}.`);
  }

  return {
    isRemote: (agent) => router.isRemote(agent),
    check: (agent) => void (router.isRemote(agent) || supervisor.programFor(agent)),
    call(child, { options: stepOptions, takesOver: _, ...request }, { metadata: encoded, ...inherited }) {
      const { id, parent, isFirst } = child;
      const metadata = codec.decode(encoded) as Record<string, unknown> | undefined;
      // The vault stays in this service, so a remote agent works with the placeholders.
      const entries = child.isRemote ? (stepOptions as StepOptions | undefined)?.heritage?.vault : undefined;
      const input = entries ? new Vault(entries, () => {}).mask(request.input) : request.input;
      const asked = { ...request, ...inherited, input, id, parent, isFirst, stepOptions, metadata };
      return homeOf(child).start(traced(asked, supervisor.bus)).settled;
    },
    async fork(child, origin, { budget, scopes = [] }) {
      const { id, parent, isFirst } = child;
      const traceparent = supervisor.bus.observer?.traceparentFor(child);
      const request = {
        id,
        parent,
        isFirst,
        traceparent,
        budget,
        maxScopes: scopes,
        repeatEffects: origin.repeatEffects,
      };
      return (await homeOf(child).fork(origin.id, request)).settled;
    },
    answer: (child, answers) => homeOf(child).answerChild(child, answers),
    wait: (child) => homeOf(child).waitForChild(child),
    cancel: (child, gently) => homeOf(child).cancelChild(child, gently),
    steer: (child, text, key) => homeOf(child).steer(child.id, text, key),
    branch: ({ id, agent }, sink) => router.forAgent(agent).branch(id, sink),
  };
}
