import type { RunState } from "../journal/run-state.ts";
import type { Waiter } from "../sessions/mailbox.ts";
import { Follower, type FollowerSource } from "./follower.ts";

/** Follows a run through its pauses, wherever it is, until the test holds, the run ends or the waiter stops. */
export function followUntil(
  source: FollowerSource,
  id: string,
  test: (state: RunState) => boolean,
  waiter: Waiter,
): Promise<void> {
  return new Promise((resolve, failed) => {
    const end = (): void => {
      follower.stop();
      resolve();
    };
    const fact = (_: unknown, state: RunState): void => (test(state) ? end() : undefined);
    const follower: Follower = new Follower(id, source, { fact, settled: end, failed }, waiter.onStop(end));
    follower.throughPauses = true;
    void follower.catchUp();
  });
}
