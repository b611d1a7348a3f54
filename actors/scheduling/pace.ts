// All runs in a process share one event loop with its streams, timers and sockets. Work that never has to wait, or that
// arrives all at once, is cut into slices here so that those get their turn. No step overtakes another.

// Not the global, which a test's fake clock may replace and then take away with a call still pending.
import { setImmediate } from "node:timers";

/** How long runs may hold the event loop at a time. */
const SLICE_MS = 3;
/** How many steps may begin together. The clock shows all that they cost only once their promises have run. */
const MAX_STEPS = 64;

/** Nothing between slices. */
let sliceEnds: number | undefined;
let steps = 0;
let waiting: (() => void)[] = [];
let isReleasing = false;

/** Called before each step of such work. Gives nothing while there is time, and otherwise a promise to await first. */
export function breather(): Promise<void> | undefined {
  return isReleasing || isSpent() || ++steps > MAX_STEPS ? queueUp() : undefined;
}

/** The same for a loop that has begun `count` small pieces of work. It queues only between batches of them. */
export function breatherAfter(count: number): Promise<void> | undefined {
  return count > 0 && (count % MAX_STEPS === 0 || isSpent()) ? queueUp() : undefined;
}

/** Calls `begin` for each item in order: the first at once, and the others as there is time. */
export async function paced<Item>(items: Iterable<Item>, begin: (item: Item) => void): Promise<void> {
  let count = 0;
  for (const item of items) {
    const pause = breatherAfter(count++);
    if (pause) await pause;
    begin(item);
  }
}

/** The first to ask begins a slice, which lasts at most until the event loop has turned. */
function isSpent(): boolean {
  if (sliceEnds !== undefined) return performance.now() > sliceEnds;
  sliceEnds = performance.now() + SLICE_MS;
  steps = 0;
  setImmediate(endSlice);
  return false;
}

function endSlice(): void {
  sliceEnds = undefined;
}

function queueUp(): Promise<void> {
  if (!isReleasing) void release();
  return new Promise((resolve) => waiting.push(resolve));
}

async function release(): Promise<void> {
  isReleasing = true;
  do {
    await promisesSettled();
    const round = waiting;
    waiting = [];
    for (const [index, goOn] of round.entries()) {
      if (index > 0 && index % MAX_STEPS === 0) await promisesSettled();
      if (isSpent()) await new Promise(setImmediate);
      steps = 0;
      goOn();
      // Lets it take its step, so that the clock shows that.
      await undefined;
    }
  } while (waiting.length > 0);
  isReleasing = false;
}

/** Node runs a tick that is asked for from a promise's callback only once no such callback is left. */
async function promisesSettled(): Promise<void> {
  await undefined;
  await new Promise(process.nextTick);
}
