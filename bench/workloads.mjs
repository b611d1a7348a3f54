// Each workload: run({adapter, dir, baseURL, ...peer options}) -> figures. A wrong result throws.
import { equal } from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setImmediate as tick } from "node:timers/promises";
import { answer, makeTools, PROMPT, reply, SYSTEM } from "./script.mjs";

const SCALE = Number(process.env.BENCH_SCALE ?? 1);
const WARM_MS = 800 * SCALE,
  MEASURE_MS = 1000 * SCALE,
  MAX_RUNS = 1e6;
const written = () => Number(/wchar: (\d+)/.exec(readFileSync("/proc/self/io", "utf8"))[1]); // Linux
const dbBytes = async ({ pragma }) => (await pragma("page_count")) * (await pragma("page_size"));

async function loop(once, ms, lanes) {
  const times = [],
    start = performance.now(),
    cpu = process.cpuUsage();
  async function timed() {
    const t = performance.now();
    await once();
    times.push(performance.now() - t);
  }
  do {
    // in waves, so that all the lanes really overlap
    await (lanes === 1 ? timed() : Promise.all(Array.from({ length: lanes }, timed)));
    await tick(); // so that work a peer defers is run, and charged to it
  } while (performance.now() - start < ms && times.length < MAX_RUNS);
  const elapsed = performance.now() - start,
    { user, system } = process.cpuUsage(cpu),
    runs = times.length;
  times.sort((a, b) => a - b);
  return {
    runs,
    wallMs: elapsed / runs,
    cpuMs: (user + system) / 1000 / runs,
    p50Ms: times[runs >> 1],
    p95Ms: times[Math.floor(runs * 0.95)],
  };
}

async function measure(subject, once, { warm = once, lanes = 1 } = {}) {
  await loop(warm, WARM_MS, 1);
  if (!subject.pragma) return loop(once, MEASURE_MS, lanes);
  const size = await dbBytes(subject),
    io = written();
  const result = await loop(once, MEASURE_MS, lanes);
  return {
    ...result,
    writtenKB: (written() - io) / 1024 / result.runs,
    diskKB: ((await dbBytes(subject)) - size) / 1024 / result.runs,
    journal: await subject.pragma("journal_mode"),
    synchronous: ["OFF", "NORMAL", "FULL", "EXTRA"][await subject.pragma("synchronous")],
  };
}

// An agent on the script; `once` runs it and checks the answer and the count of tool executions.
async function scripted({ adapter, ...where }, { turns, tools = 10, resultBytes, model }) {
  const state = { turns };
  let executed = 0,
    expected = 0,
    active = 0;
  const agent = await adapter.agent({
    ...where,
    system: SYSTEM,
    maxSteps: turns + 5,
    tools: makeTools(tools, () => executed++, resultBytes),
    model: model ?? (async (seen) => reply(state.turns, seen)),
  });
  async function once(n = turns) {
    state.turns = n;
    expected += n;
    active++;
    equal(await agent.run(PROMPT), answer(n, tools));
    if (--active === 0) equal(executed, expected, "tool executions");
  }
  return { agent, once };
}

const toolLoop = (options) => async (ctx) => {
  const { agent, once } = await scripted(ctx, options);
  return measure(agent, once, { lanes: options.lanes, warm: () => once(Math.min(options.turns, 10)) });
};

async function streaming(ctx) {
  const deltas = Array.from({ length: 2000 }, (_, i) => `w${i} `),
    text = deltas.join("");
  const { agent } = await scripted(ctx, { turns: 0, tools: 0, model: async () => ({ text, deltas }) });
  return measure(agent, async () => {
    let got = "",
      count = 0;
    await agent.stream(PROMPT, (delta) => {
      if (!delta) return;
      got += delta;
      count++;
    });
    equal(count, deltas.length, "deltas");
    equal(got, text);
  });
}

const graph =
  (shape, size) =>
  async ({ adapter, ...where }) => {
    let executed;
    const build = async (size) => {
      const node = () => {
        executed++;
        return 1;
      };
      const subject = await adapter.graph({ ...where, shape, size, node });
      return [
        subject,
        async () => {
          executed = 0;
          equal(await subject.run(), size);
          equal(executed, size, "node executions");
        },
      ];
    };
    const [, warm] = await build(20);
    return measure(...(await build(size)), { warm });
  };

async function parked(ctx) {
  const RUNS = 2000,
    all = Promise.withResolvers();
  let gate,
    waiting = 0;
  const { once } = await scripted(ctx, {
    turns: 0,
    async model(seen) {
      if (gate) {
        if (++waiting === RUNS) all.resolve();
        await gate.promise;
      }
      return reply(0, seen);
    },
  });
  const settle = async () => {
    await tick();
    gc();
    await tick();
    gc();
    return process.memoryUsage();
  };
  for (let i = 0; i < 20; i++) await once();
  const before = await settle(),
    start = performance.now();
  gate = Promise.withResolvers();
  setTimeout(() => {}, 600_000); // keeps the process alive, as a slow model's socket would
  const done = Promise.all(Array.from({ length: RUNS }, () => once()));
  await Promise.race([all.promise, done]);
  const parkMs = performance.now() - start,
    during = await settle();
  gate.resolve();
  await done;
  return {
    parkMs,
    heapKBPerRun: (during.heapUsed - before.heapUsed) / 1024 / RUNS,
    rssKBPerRun: (during.rss - before.rss) / 1024 / RUNS,
  };
}

async function cold(ctx) {
  // from process start to the first W3 answer, real provider package included
  await (await scripted(ctx, { turns: 4 })).once();
  const { user, system } = process.cpuUsage();
  return { wallMs: performance.now(), cpuMs: (user + system) / 1000 };
}

export const workloads = {
  W1: { run: toolLoop({ turns: 0, tools: 0 }) },
  W2: { run: toolLoop({ turns: 4 }) }, // on a durable peer, this is also W6 at concurrency 1
  W3: { run: toolLoop({ turns: 4 }), http: true },
  W4: { run: streaming },
  "W5-50": { run: toolLoop({ turns: 50, resultBytes: 1024 }) },
  "W5-500": { run: toolLoop({ turns: 500, resultBytes: 1024 }) },
  "W6-c100": { run: toolLoop({ turns: 4, lanes: 100 }) },
  "W7-fan100": { run: graph("fan", 100) },
  "W7-fan1000": { run: graph("fan", 1000) },
  "W7-chain100": { run: graph("chain", 100) },
  W8: { run: parked },
  W9: { run: cold, http: true, processes: 3 },
};
