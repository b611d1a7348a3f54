import { callRetryDelayMs } from "../../machines/handlers.ts";
import type { Seat } from "../dispatch/seat.ts";
import { type RunContext, WAITING, type Waiting } from "../steps/run-context.ts";
import type { Action } from "./action.ts";
import { Waiter } from "./waiter.ts";

/** For a longer wait than this the run pauses, and holds no memory. */
const MAX_IDLE_MS = 10_000;

/** Whether the call's own `retryIf` lets the error be retried. One that throws does not. */
export function mayRetry(context: RunContext, { name, retry }: Action, error: unknown): boolean {
  try {
    return !retry?.retryIf || Boolean(retry.retryIf(error));
  } catch (cause) {
    context.log.warn({ runId: context.run.id, tool: name, error: context.shownMessage(cause) }, "retryIf threw");
    return false;
  }
}

export function scheduleRetry(context: RunContext, { call, retry }: Action, retriesMade: number): void {
  const retryAt = Date.now() + callRetryDelayMs(retriesMade, retry ?? {});
  context.add({ type: "call.retried", call, retryAt });
}

/** Waits until the time that the journal has for a call's next attempt, with the worker given back. */
export async function awaitRetry(
  context: RunContext,
  { call, name }: Action,
  seat?: Seat,
): Promise<Waiting | undefined> {
  const { retries = 0, retryAt = 0 } = context.run.calls.get(call) ?? {};
  const leftMs = retryAt - Date.now();
  if (leftMs > MAX_IDLE_MS) {
    const args = context.codec.encode({}, "");
    const reason = `Attempt ${retries} failed, and it will be made again.`;
    const timer = new Waiter({ context }, call, {
      kind: "timer",
      tool: name,
      place: retries,
      args,
      reason,
      wakeAt: retryAt,
    });
    timer.put();
    return timer.answer === undefined ? WAITING : undefined;
  }
  if (leftMs <= 0) return undefined;
  const delay = context.sleep(leftMs);
  await (seat ? seat.freeWhile(delay) : context.idle(delay));
  return undefined;
}
