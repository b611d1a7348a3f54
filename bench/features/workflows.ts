// Workflows' steps, sleeps and pauses, in CPU time. Build first. An argument picks one of `steps`, `sleeps` and
// `pauses`. It fails if a step costs more than a task, a sleep is lost, or ten times the pauses cost over 12 times as much.
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import {
  agent,
  createRuntime,
  graph,
  type Model,
  memoryStore,
  type Run,
  type Runtime,
  type RuntimeOptions,
  type Store,
  sqliteStore,
  tool,
  type WorkflowContext,
  workflow,
} from "../../dist/src/index.js";
import { inTurn, median, times, withFile } from "./measure.ts";

const MAX_RATIO = 12;
const ROUNDS = 5;
const AT_ONCE = 10_000;
/** Long enough for the run to pause before the sleep ends. */
const SLEEP_MS = 3;

type Runnable = NonNullable<RuntimeOptions["agents"]>[number];
const stores = Object.entries({ memory: () => memoryStore(), SQLite: sqliteStore });

async function cpuMs(work: () => Promise<unknown>): Promise<number> {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

function withRuntime<Result>(
  open: (file: string) => Store,
  agents: Runnable[],
  work: (runtime: Runtime) => Promise<Result>,
): Promise<Result> {
  return withFile(async (file) => {
    const runtime = await createRuntime({ agents, store: open(file) });
    return work(runtime).finally(() => runtime.close());
  });
}

async function succeeded(settled: Promise<Run>): Promise<void> {
  const { status, error } = await settled;
  if (status !== "SUCCEEDED") throw new Error(error?.message ?? status);
  await setImmediate();
}

/** The two take turns, after a round of warming up, so that a slow moment or a large heap weighs on both. */
async function compare(first: () => Promise<unknown>, second: () => Promise<unknown>): Promise<[number, number]> {
  const rounds = (await inTurn(ROUNDS + 1, async () => [await cpuMs(first), await cpuMs(second)] as const)).slice(1);
  return [median(rounds.map(([ms]) => ms)), median(rounds.map(([, ms]) => ms))];
}

function report(labels: string[], base: number, measured: number, maxRatio: number): void {
  console.log(`| ${[...labels, base.toFixed(1), measured.toFixed(1), (measured / base).toFixed(2)].join(" | ")} |`);
  if (measured / base > maxRatio) process.exitCode = 1;
}

async function steps(): Promise<void> {
  console.log("| Shape | Store | Size | Tasks | Steps | Ratio |\n| --- | --- | --: | --: | --: | --: |");
  const execute = (): number => 1;
  for (const isChain of [false, true])
    for (const [store, open] of stores)
      for (const size of [1000, 10_000]) {
        const task = (n: number): object => ({ execute, after: isChain && n > 0 ? [`n${n - 1}`] : [] });
        const tasks = graph({ name: "tasks", tasks: Object.fromEntries(times(size, (n) => [`n${n}`, task(n)])) });
        const flow = workflow({
          name: "steps",
          run(_, context) {
            const step = (n: number): Promise<number> => context.step(`n${n}`, execute);
            return isChain ? inTurn(size, step) : Promise.all(times(size, step));
          },
        });
        const repeats = isChain && store === "SQLite" ? 1 : 10_000 / size;
        const [taskMs, stepMs] = await withRuntime(open, [tasks, flow], (runtime) => {
          const runs = (name: string) => () => inTurn(repeats, () => succeeded(runtime.run(name, "Go")));
          return compare(runs("tasks"), runs("steps"));
        });
        const labels = [isChain ? "in a chain" : "side by side", store, size.toLocaleString("en")];
        report(labels, taskMs / repeats, stepMs / repeats, 1);
      }
}

async function sleeps(): Promise<void> {
  console.log("| Store | Woken, runs/s | CPU for each | CPU to start and pause one |\n| --- | --: | --: | --: |");
  for (const [store, open] of stores) {
    const woken: number[] = [];
    const at = Date.now() + 15_000;
    const flow = workflow({
      name: "sleeper",
      run: (_, context) => context.sleep("all", new Date(at)).then(() => woken.push(Date.now())),
    });
    await withRuntime(open, [flow], async (runtime) => {
      const pausingMs = await cpuMs(() =>
        inTurn(AT_ONCE / 100, () => Promise.all(times(100, () => runtime.run(flow, {})))),
      );
      if (woken.length > 0) throw new Error("The runs were not all asleep in time.");
      await sleep(at - Date.now() - 50);
      const wakingMs = await cpuMs(async () => {
        while (woken.length < AT_ONCE && Date.now() < at + 120_000) await sleep(20);
      });
      if (woken.length !== AT_ONCE || (woken[0] as number) < at) process.exitCode = 1;
      const rate = Math.round((AT_ONCE * 1000) / ((woken.at(-1) as number) - at));
      console.log(
        `| ${store} | ${rate} | ${[wakingMs, pausingMs].map((ms) => (ms / AT_ONCE).toFixed(2)).join(" | ")} |`,
      );
    });
  }
}

/** Each turn of the loop is one wait and one step. */
function looping(wait: (context: WorkflowContext, n: number) => Promise<unknown>): Runnable {
  return workflow({
    name: "loop",
    async run(size, context) {
      for (let n = 0; n < Number(size); n++) {
        await wait(context, n);
        await context.step(`pay-${n}`, () => n);
      }
    },
  });
}

function payingAgent(): Runnable {
  const generate: Model["generate"] = async ({ messages }) => {
    const size = Number(messages.find(({ role }) => role === "user")?.content);
    return messages.length > 2 * size
      ? { text: "Done.", toolCalls: [], finishReason: "stop" }
      : {
          text: "",
          toolCalls: [{ id: `c${messages.length}`, name: "pay", arguments: "{}" }],
          finishReason: "tool_calls",
        };
  };
  const pay = tool({ name: "pay", description: "Pays.", needsApproval: true, execute: () => "Paid." });
  return agent({ name: "loop", model: { id: "payer", generate }, tools: [pay], maxToolCalls: 1000 });
}

type Wake = (runtime: Runtime, run: Run) => Promise<Run>;
const approve: Wake = (runtime, { id, pending }) => runtime.resume(id, { [pending[0]?.id ?? ""]: { approve: true } });

const loops: [name: string, loop: Runnable, wake: Wake][] = [
  ["agent, approvals", payingAgent(), approve],
  ["workflow, `approve`", looping((context, n) => context.approve(`ok-${n}`, { n })), approve],
  [
    "workflow, `receive`",
    looping((context) => context.receive("go")),
    (runtime, { id }) => runtime.signal(id, "go").then(() => runtime.wait(id)),
  ],
  [
    "workflow, `sleep`",
    looping((context, n) => context.sleep(`nap-${n}`, SLEEP_MS)),
    (runtime, { id }) => runtime.wait(id, { until: "ended" }),
  ],
];

async function pauses(): Promise<void> {
  console.log("| Loop | Store | Pauses | ms | At ten times | Ratio |\n| --- | --- | --: | --: | --: | --: |");
  // The larger first, since the smaller is over before the code is compiled.
  for (const [name, loop, wake] of loops.filter(([name]) => name.includes(process.argv[3] ?? "")))
    for (const [store, open] of stores)
      for (const size of [100, 20]) {
        const [tenSmall, large] = await withRuntime(open, [loop], (runtime) => {
          const finish = async (count: number): Promise<Run> => {
            let run = await runtime.run("loop", String(count));
            while (run.status === "PAUSED") run = await wake(runtime, run);
            return run;
          };
          return compare(
            () => inTurn(10, () => succeeded(finish(size))),
            () => succeeded(finish(10 * size)),
          );
        });
        report([name, store, String(size)], tenSmall / 10, large, MAX_RATIO);
      }
}

for (const [name, part] of Object.entries({ steps, sleeps, pauses }))
  if ((process.argv[2] ?? name) === name) await part();
