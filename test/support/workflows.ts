import { expect, onTestFinished, vi } from "vitest";

export const DAY = 86_400_000;

/** Moves the date on, for the rest of the test. It goes on ticking from there. */
export function skipTime(ms) {
  vi.useFakeTimers({ now: Date.now() + ms, toFake: ["Date"], shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
}

export const waitsOf = (run) => run.pending.map(({ kind, tool }) => `${kind} ${tool}`);

export const ended = (runtime, id) => runtime.wait(id, { until: "ended" });

/** The run, once it is paused on exactly these. */
export function pausedOn(runtime, id, waits) {
  return vi.waitFor(
    async () => {
      const run = await runtime.get(id);
      expect([run.status, waitsOf(run)]).toEqual(["PAUSED", waits]);
      return run;
    },
    { timeout: 10_000, interval: 10 },
  );
}
