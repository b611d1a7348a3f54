// Every feature at a usual size and ten times that, on SQLite. Build first. An argument picks cases by name.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import * as troupe from "../../dist/src/index.js";
import { natsTransport } from "../../dist/src/nats/index.js";
import { natsServer } from "../../test/support/nats-process.ts";
import { type Client, clientOf } from "./client.ts";
import { type Agent, desk, model, prose, sound, tool } from "./desk.ts";
import { inTurn, median, timeMs, times, withFile } from "./measure.ts";

type Job = () => Promise<unknown>;
/** The usual size, and how to set up the job that is timed. */
type Case = [usual: number, prepare: (size: number) => Promise<Job>];

const ROUNDS = 5;

let file = "";
const cleanUps: (() => unknown)[] = [];

async function open(agent: Agent, options: troupe.RuntimeOptions = {}): Promise<troupe.Runtime> {
  const runtime = await troupe.createRuntime({ agents: [agent], store: troupe.sqliteStore(file), ...options });
  cleanUps.push(() => runtime.close());
  return runtime;
}

async function oneRun(options: Partial<troupe.AgentOptions>, host?: troupe.RuntimeOptions): Promise<Job> {
  const runtime = await open(desk(options), host);
  return async () => sound(await runtime.run("desk", "Hi"));
}

async function withRuns(count: number, turns = 0): Promise<troupe.Runtime> {
  const runtime = await open(desk({ model: model(turns) }));
  const batch = Math.min(count, 1000);
  await inTurn(count / batch, (b) =>
    Promise.all(times(batch, (n) => runtime.run("desk", "Hi", { id: `r${b * batch + n}` }))),
  );
  return runtime;
}

const approve = (runtime: troupe.Runtime, { id, pending }: troupe.Run): Promise<troupe.Run> =>
  runtime.resume(id, Object.fromEntries(pending.map((item) => [item.id, { approve: true }])));

async function overHttp(runtime: troupe.Runtime): Promise<Client["ask"]> {
  const { ask, close } = await clientOf(runtime);
  cleanUps.push(close);
  return ask;
}

const cli = (...args: string[]): Promise<unknown> =>
  promisify(execFile)(process.execPath, [
    join(import.meta.dirname, "../../dist/src/cli/main.js"),
    ...args,
    "--store",
    file,
  ]);

const cases: Record<string, Case> = {
  "session: turns": [
    20,
    async (size) => {
      const runtime = await open(desk());
      return () => inTurn(size, async (n) => sound(await runtime.run("desk", prose(20, n), { sessionId: "s" })));
    },
  ],
  "tool loop: turns": [100, (size) => oneRun({ model: model(size) })],
  "tool loop in memory: turns": [200, (size) => oneRun({ model: model(size) }, { store: troupe.memoryStore() })],
  "tool loop over its contextBudget: turns": [
    100,
    (size) => oneRun({ model: model(size), tools: [tool("look", prose(1000))], contextBudget: 50_000 }),
  ],
  "tool loop with an anonymizing policy: turns": [
    50,
    (size) => {
      const execute = ({ input }: { input: string }): string =>
        `${prose(100)} u${Number.parseInt(input, 10)}@example.com`;
      const mail = [troupe.policy({ name: "mail", rule: troupe.rules.email(), action: "anonymize" })];
      return oneRun({ model: model(size), tools: [tool("look", "", { execute })], policies: { tools: mail } });
    },
  ],
  "tool result: words": [100_000, (size) => oneRun({ model: model(3), tools: [tool("look", prose(size))] })],
  "tools offered": [200, (size) => oneRun({ tools: times(size, (n) => tool(`find_${n}`)) })],
  "calls in one turn": [300, (size) => oneRun({ model: model(1, size) })],
  "nesting: levels": [
    10,
    (size) => {
      const above = (level: number): Partial<troupe.AgentOptions> =>
        level === 0
          ? {}
          : { model: model(1, 1, () => `a${level}`), agents: [desk({ name: `a${level}`, ...above(level - 1) })] };
      return oneRun(above(size), { maxDepth: size + 1 });
    },
  ],
  children: [100, (size) => oneRun({ model: model(1, size, () => "child"), agents: [desk({ name: "child" })] })],
  "streaming with a policy: deltas": [
    2000,
    async (size) => {
      const deltas = times(size, (n) => (n % 50 ? `word${n} ` : "ORD-123456 "));
      const generate: troupe.Model["generate"] = async (_, { onText }) => {
        for (const [n, delta] of deltas.entries()) {
          onText(delta);
          if (n % 100 === 0) await new Promise(setImmediate);
        }
        return { text: deltas.join(""), toolCalls: [], finishReason: "stop" };
      };
      const output = [troupe.policy({ name: "orders", rule: /ORD-\d{6}/, action: "redact" })];
      const runtime = await open(desk({ model: { id: "streams", generate }, policies: { output } }));
      return async () => {
        for await (const event of runtime.stream("desk", "Hi")) if (event.type === "run.settled") sound(event.run);
      };
    },
  ],
  "pause and resume: rounds": [
    20,
    async (size) => {
      const runtime = await open(desk({ model: model(size, 1, () => "pay") }));
      return async () => {
        let run = await runtime.run("desk", "Hi");
        while (run.status === "PAUSED") run = await approve(runtime, run);
        sound(run);
      };
    },
  ],
  "resuming a long run: turns": [
    100,
    async (size) => {
      const agent = desk({ model: model(size + 1, 1, (turn) => (turn < size ? "look" : "pay")) });
      const paused = sound(await (await open(agent)).run("desk", "Hi"), "PAUSED");
      return async () => sound(await approve(await open(agent), paused));
    },
  ],
  "runs at once": [
    100,
    async (size) => {
      const runtime = await open(desk({ model: model(4) }));
      return () => Promise.all(times(size, async () => sound(await runtime.run("desk", "Hi"))));
    },
  ],
  "recovery: runs": [
    1000,
    async (size) => {
      const first = await open(desk({ model: { id: "hangs", generate: () => new Promise(() => {}) } }));
      const handles = await Promise.all(times(size, () => first.spawn("desk", "Hi")));
      await first.close({ drainMs: 0 });
      return async () => {
        const second = await open(desk());
        for (const { id } of handles) sound(await second.wait(id));
      };
    },
  ],
  "list: among runs": [
    10_000,
    async (size) => {
      const runtime = await withRuns(size);
      return () =>
        inTurn(20, () =>
          Promise.all(
            [{}, { status: "PAUSED" as const }, { agent: "desk", userId: "u" }].map((query) => runtime.list(query)),
          ),
        );
    },
  ],
  "list: turns in each of 20 runs": [
    50,
    async (size) => {
      await (await withRuns(20, size)).close();
      const runtime = await open(desk());
      return () => runtime.list();
    },
  ],
  "ingest: documents": [
    20,
    async (size) => {
      const base = (await open(desk())).knowledge("handbook");
      return () => inTurn(size, (n) => base.addText(`d${n}`, prose(500, n)));
    },
  ],
  "first search: documents": [
    10,
    async (size) => {
      const base = (await open(desk())).knowledge("handbook");
      await inTurn(size, (n) => base.addText(`d${n}`, prose(10_000, n)));
      return () => base.search(prose(8));
    },
  ],
  "recall: among memories": [
    50,
    async (size) => {
      const agent = desk({ memory: true });
      const { memory } = await open(agent);
      await inTurn(size, (n) => memory.add({ agent, userId: "u" }, { text: prose(12, n) }));
      return () => inTurn(50, (n) => memory.search({ agent, userId: "u" }, prose(8, n)));
    },
  ],
  "HTTP run: words": [
    20_000,
    async (size) => {
      const [ask, input] = [await overHttp(await open(desk())), prose(size)];
      return () => ask("/v1/runs", { agent: "desk", input });
    },
  ],
  "HTTP list: among runs": [
    1000,
    async (size) => {
      const ask = await overHttp(await withRuns(size));
      return () => inTurn(10, () => ask("/v1/runs"));
    },
  ],
  "HTTP get and events: turns": [
    100,
    async (size) => {
      const ask = await overHttp(await withRuns(1, size));
      return () => Promise.all([ask("/v1/runs/r0"), ask("/v1/runs/r0/events")]);
    },
  ],
  "MCP call: words": [
    20_000,
    async (size) => {
      const ask = await overHttp(await open(desk()));
      const params = { name: "desk", arguments: { input: prose(size) } };
      return () => ask("/mcp", { jsonrpc: "2.0", id: 1, method: "tools/call", params });
    },
  ],
  "NATS: runs at once": [
    50,
    async (size) => {
      const server = await natsServer();
      cleanUps.push(() => server.remove());
      await open(desk({ model: model(4) }), { transport: natsTransport({ servers: server.url }) });
      const agents = [troupe.remoteAgent({ name: "desk" })];
      const caller = await open(desk(), {
        agents,
        store: troupe.memoryStore(),
        transport: natsTransport({ servers: server.url }),
      });
      return () => Promise.all(times(size, async () => sound(await caller.run("desk", "Hi"))));
    },
  ],
  "CLI runs: among runs": [1000, (size) => withRuns(size).then(() => () => cli("runs"))],
  "CLI show: turns": [100, (size) => withRuns(1, size).then(() => () => cli("show", "r0"))],
};

/** The job's milliseconds, and the longest that it kept the event loop from turning. */
async function measure([, prepare]: Case, size: number): Promise<{ ms: number; stall: number }> {
  return withFile(async (path) => {
    file = path;
    try {
      const job = await prepare(size);
      const delay = monitorEventLoopDelay({ resolution: 1 });
      delay.enable();
      // A stall is seen only between two ticks of the monitor.
      await sleep(5);
      const ms = await timeMs(job);
      await sleep(5);
      delay.disable();
      return { ms, stall: delay.max / 1e6 };
    } finally {
      for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
    }
  });
}

const filter = new RegExp(process.argv[2] ?? "", "i");
console.log("| Case | Usual size | ms | At ten times | Ratio | Longest stall | At ten times |");
console.log("| --- | --: | --: | --: | --: | --: | --: |");
for (const [name, each] of Object.entries(cases).filter(([name]) => filter.test(name))) {
  const [size] = each;
  // Unmeasured, so that the usual size does not pay for loading and compiling.
  await inTurn(3, () => measure(each, size));
  const rounds = await inTurn(ROUNDS, async () => [await measure(each, size), await measure(each, size * 10)] as const);
  const [usual, large] = ([0, 1] as const).map((at) => median(rounds.map((round) => round[at].ms))) as [number, number];
  const stalls = ([0, 1] as const).map((at) => median(rounds.map((round) => round[at].stall)).toFixed(0));
  const figures = [usual, large, large / usual].map((figure) => figure.toFixed(1));
  console.log(`| ${[name, size.toLocaleString("en"), ...figures, ...stalls].join(" | ")} |`);
}
