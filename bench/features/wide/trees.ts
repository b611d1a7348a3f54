import * as troupe from "../../../dist/src/index.js";
import { desk, model, sound } from "../desk.ts";
import { times } from "../measure.ts";
import { approve, type Cases, readAll } from "./world.ts";

const fanOut = (size: number, task: object): troupe.Runnable =>
  troupe.graph({ name: "desk", tasks: { all: { each: () => times(size, String), ...task } } });
const parentOf = (size: number, child: Partial<troupe.AgentOptions> = {}): troupe.Runnable =>
  desk({ model: model(1, size, () => "child"), agents: [desk({ name: "child", ...child })] });

export const trees: Cases = {
  "nesting: levels": [
    10,
    (size, world) => {
      const above = (level: number): Partial<troupe.AgentOptions> =>
        level === 0
          ? {}
          : { model: model(1, 1, () => `a${level}`), agents: [desk({ name: `a${level}`, ...above(level - 1) })] };
      return world.oneRun(above(size), { maxDepth: size + 1 });
    },
  ],
  children: [
    100,
    (size, world) => world.oneRun({ model: model(1, size, () => "child"), agents: [desk({ name: "child" })] }),
  ],
  "children, streamed": [
    100,
    async (size, world) => {
      const runtime = await world.open(parentOf(size));
      return () => readAll(runtime.stream("desk", "Hi"));
    },
  ],
  "children that pause, answered together": [
    50,
    async (size, world) => {
      const runtime = await world.open(parentOf(size, { model: model(1, 1, () => "pay") }));
      return async () => sound(await approve(runtime, sound(await runtime.run("desk", "Hi"), "PAUSED")));
    },
  ],
  "children that pause, cancelled": [
    50,
    async (size, world) => {
      const runtime = await world.open(parentOf(size, { model: model(1, 1, () => "pay") }));
      const { id } = sound(await runtime.run("desk", "Hi"), "PAUSED");
      return async () => sound(await runtime.cancel(id), "CANCELLED");
    },
  ],
  "planner: sub-tasks": [
    10,
    (size, world) => {
      const tasks = times(size, (n) => ({ name: `t${n}`, instructions: `Do part ${n}.`, agent: "child" }));
      const text = JSON.stringify({ goal: "All parts", tasks });
      const planner: troupe.Model = {
        id: "plans",
        generate: async () => ({ text, toolCalls: [], finishReason: "stop" }),
      };
      return world.oneRun({ plan: { model: planner, maxTasks: size }, agents: [desk({ name: "child" })] });
    },
  ],
  "graph: agent tasks": [
    100,
    async (size, world) => {
      const runtime = await world.open(fanOut(size, { agent: desk({ name: "child" }) }));
      return async () => sound(await runtime.run("desk", "Hi"));
    },
  ],
  "graph, streamed: tasks": [
    1000,
    async (size, world) => {
      const runtime = await world.open(fanOut(size, { execute: () => 1 }));
      return () => readAll(runtime.stream("desk", "Hi"));
    },
  ],
};
