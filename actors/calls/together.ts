import { paced } from "../dispatch/pace.ts";
import type { RunContext } from "../steps/run-context.ts";
import { WAITING, type Waiting } from "../steps/run-context.ts";

/**
 * Runs branches side by side, and gives their results in order. A branch that is waiting is run again whenever an
 * answer comes while others are still busy, so the whole waits only when no branch can advance.
 */
export function together<Result>(
  context: RunContext,
  branches: readonly (() => Promise<Result | Waiting>)[],
): Promise<Result[] | Waiting> {
  return new Promise((resolve, reject) => {
    const results: Result[] = [];
    let waiting: number[] = [];
    let busy = branches.length;
    let hasFailed = false;
    const fail = (error: unknown): void => {
      hasFailed = true;
      reject(error);
    };

    const start = (index: number): void => {
      const wakeUps = context.run.wakeUps;
      branches[index]?.().then((result) => {
        if (result !== WAITING) results[index] = result;
        else if (context.run.wakeUps !== wakeUps) return start(index);
        else waiting.push(index);
        if (--busy > 0) return;
        stopListening();
        resolve(waiting.length > 0 ? WAITING : results);
      }, fail);
    };
    const startAll = (indexes: Iterable<number>): void => {
      paced(indexes, (index) => {
        context.throwIfStopped();
        if (!hasFailed) start(index);
      }).catch(fail);
    };
    const stopListening = context.onChange(() => {
      const woken = waiting;
      waiting = [];
      busy += woken.length;
      startAll(woken);
    });
    startAll(branches.keys());
  });
}
