import type { Encoded } from "../actors/entries.ts";
import type { ChildExecutor, ChildRef, ChildRequest, Inheritance } from "../actors/executor.ts";
import type { Run } from "../actors/run.ts";
import { codec } from "./codec.ts";
import type { Executor } from "./executor.ts";

/** Puts what parents ask of their children to the executor, by the same ways as any caller's requests. */
export function childCalls(executor: Executor): ChildExecutor {
  return {
    check: (agent) => executor.check(agent),
    call({ id, parent }: ChildRef, request: ChildRequest, { metadata, ...inherited }: Inheritance): Promise<Run> {
      const { options: stepOptions, ...rest } = request;
      const asked = { ...rest, ...inherited, id, parent, stepOptions };
      return executor.start({ ...asked, metadata: codec.decode(metadata) as Record<string, unknown> | undefined })
        .settled;
    },
    fork: async ({ id, parent }, origin, budget) =>
      (await executor.fork(origin.id, { id, budget, repeatEffects: origin.repeatEffects }, parent)).settled,
    answer: ({ id }: ChildRef, answers: ReadonlyMap<string, Encoded>) => executor.answerChild(id, answers),
    wait: ({ id }) => executor.wait(id),
    cancel: (child, gently) => executor.cancelChild(child, gently),
  };
}
