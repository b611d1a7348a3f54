import { agent, graph, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { start } from "../support/world.ts";

const COUNT = 300;
const numbers = Array.from({ length: COUNT }, (_, n) => n);
function spin(result) {
  for (const until = performance.now() + 0.5; performance.now() < until; );
  return result;
}
const call = (n) => ({ name: "work", args: { n } });

/** An agent with one tool, which does the work. */
const working = (work, script) =>
  agent({
    name: "it",
    model: scriptedModel(script),
    maxToolCalls: COUNT,
    tools: [
      tool({
        name: "work",
        description: "Works.",
        inputSchema: z.object({ n: z.int() }),
        effect: "read",
        execute: ({ n }) => work(n),
      }),
    ],
  });
const answering = (work) =>
  agent({ name: "it", model: scriptedModel(({ messages }) => `${work(Number(messages[0].content))}`) });
const once = (runtime) => runtime.run("it", "");

test.each([
  ["runs started at once", answering, (runtime) => Promise.all(numbers.map((n) => runtime.run("it", `${n}`)))],
  [
    "runs started one after another",
    answering,
    async (runtime) => {
      for (const n of numbers) await runtime.run("it", `${n}`);
    },
  ],
  ["turns of a loop", (work) => working(work, [...numbers.map((n) => ({ toolCalls: [call(n)] })), "Done."]), once],
  ["reads in one turn", (work) => working(work, [{ toolCalls: numbers.map(call) }, "Done."]), once],
  [
    "a graph's tasks",
    (work) =>
      graph({ name: "it", tasks: { all: { effect: "read", each: () => numbers, execute: ({ item }) => work(item) } } }),
    once,
  ],
])("%s that never wait let timers run, and keep their order", async (_, make, go) => {
  const done = [];
  const work = (n) => spin(done.push(n));
  const runtime = await start({ agents: [make(work)] });
  const doneAtTicks = [0];
  const timer = setInterval(() => doneAtTicks.push(done.length), 1);
  await go(runtime);
  clearInterval(timer);

  expect(done).toEqual(numbers);
  const stretches = [...doneAtTicks.slice(1), COUNT].map((count, index) => count - doneAtTicks[index]);
  expect(Math.max(...stretches)).toBeLessThan(COUNT / 2);
});

test("an urgent graph keeps its workers from less urgent runs, however long it takes", async () => {
  const done = [];
  const urgent = graph({
    name: "urgent",
    tasks: { all: { each: () => numbers, execute: () => spin(done.push("urgent")) } },
  });
  const runtime = await start({ agents: [urgent, answering(() => done.push("later"))], workers: 1 });
  await Promise.all([runtime.run(urgent, "", { priority: 1 }), runtime.run("it", "1"), runtime.run("it", "2")]);
  expect(done.indexOf("later")).toBe(COUNT);
});

test("a program's fake timers hold up no run in memory", async () => {
  const runtime = await start({ agents: [answering(spin)] });
  vi.useFakeTimers({ toFake: ["setImmediate", "setTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const runs = await Promise.all(numbers.map((n) => runtime.run("it", `${n}`)));
  expect(runs.map(({ output }) => Number(output))).toEqual(numbers);
});
