import type { RunContext } from "../run/run-context.ts";
import { WAITING, type Waiting } from "../run/waiting.ts";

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
    let busy = 0;

    const start = (index: number): void => {
      const news = context.run.news;
      busy++;
      branches[index]?.().then((result) => {
        busy--;
        if (result !== WAITING) results[index] = result;
        else if (context.run.news !== news) start(index);
        else waiting.push(index);
        if (busy > 0) return;
        stopListening();
        resolve(waiting.length > 0 ? WAITING : results);
      }, reject);
    };
    const stopListening = context.onNews(() => {
      const woken = waiting;
      waiting = [];
      woken.forEach(start);
    });
    for (let index = 0; index < branches.length; index++) start(index);
  });
}
