// All runs in a process share one event loop with its streams, timers and sockets. Work that never has to wait, or that
// arrives all at once, is cut into slices here so that those get their turn. No step overtakes another.

import { scheduler } from "node:timers/promises";

/** How long runs may hold the event loop at a time. */
const SLICE_MS = 3;
/** How many steps may begin together. The clock shows all that they cost only once their promises have run. */
const MAX_STEPS = 64;
/** About how long a chain of promises one step is. */
const LINKS_PER_STEP = 24;

/** Nothing between slices. */
let sliceEnds: number | undefined;
let steps = 0;
let waiting: (() => void)[] = [];
/** How many steps have queued up and not been let go. */
let held = 0;
let isReleasing = false;

/** Called before each step of such work. Gives nothing while there is time, and otherwise a promise to await first. */
export function yieldIfOverdue(): Promise<void> | undefined {
  return held > 0 || isSpent() || ++steps > MAX_STEPS ? queueUp() : undefined;
}

/** Calls `begin` for each item in order: the first at once, and the others in batches as there is time. */
export async function paced<Item>(items: Iterable<Item>, begin: (item: Item) => void): Promise<void> {
  let count = 0;
  for (const item of items) {
    if (count > 0 && (count % MAX_STEPS === 0 || isSpent())) await queueUp();
    count++;
    begin(item);
  }
}

/** Users' fake clocks leave this alone. With `setImmediate` or `nextTick`, one could hang every run in the process. */
export function nextTurn(): Promise<void> {
  return scheduler.yield();
}

/** The first to ask begins a slice, which lasts at most until the event loop has turned. */
function isSpent(): boolean {
  if (sliceEnds !== undefined) return performance.now() > sliceEnds;
  sliceEnds = performance.now() + SLICE_MS;
  steps = 0;
  void nextTurn().then(endSlice);
  return false;
}

function endSlice(): void {
  sliceEnds = undefined;
}

function queueUp(): Promise<void> {
  held++;
  if (!isReleasing) void release();
  return new Promise((resolve) => waiting.push(resolve));
}

/** Cheap steps go on in growing batches, so that what they send shares a write to the socket. Dear ones go singly. */
async function release(): Promise<void> {
  isReleasing = true;
  await letStepsRun();
  for (let size = 1; waiting.length > 0; ) {
    const round = waiting;
    waiting = [];
    for (let next = 0; next < round.length; ) {
      if (isSpent()) await nextTurn();
      const began = performance.now();
      steps = 0;
      for (const end = Math.min(next + size, round.length); next < end; held--) round[next++]?.();
      await letStepsRun();
      size = performance.now() - began < SLICE_MS / 2 ? Math.min(size * 2, MAX_STEPS) : Math.ceil(size / 2);
    }
  }
  isReleasing = false;
}

async function letStepsRun(): Promise<void> {
  for (let link = 0; link < LINKS_PER_STEP; link++) await undefined;
}

/** The longest delay that a timer takes. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Keeps the process alive while the runtime has work or someone waits on it, and lets a finished script exit. */
export class KeepAlive {
  readonly #timer = setInterval(() => {}, MAX_TIMER_MS).unref();
  #holds = 0;

  hold(): void {
    if (this.#holds++ === 0) this.#timer.ref();
  }

  release(): void {
    if (--this.#holds === 0) this.#timer.unref();
  }

  close(): void {
    clearInterval(this.#timer);
  }
}

/** Counts work that has begun and not ended, for those who must wait until there is none. */
export class Underway {
  #count = 0;
  #waiting: (() => void)[] | undefined;

  /** Gives what to call, once, when the work ends. */
  begin(): () => void {
    this.#count++;
    return this.#end;
  }

  /** Nothing, if there is none now. */
  ended(): Promise<void> | undefined {
    if (this.#count === 0) return undefined;
    return new Promise((resolve) => {
      this.#waiting = [...(this.#waiting ?? []), resolve];
    });
  }

  readonly #end = (): void => {
    if (--this.#count > 0 || !this.#waiting) return;
    for (const resolve of this.#waiting) resolve();
    this.#waiting = undefined;
  };
}
