import * as troupe from "../../../dist/src/index.js";
import { desk, model, prose, sound, talker, tool } from "../desk.ts";
import { inTurn, times } from "../measure.ts";
import { approve, type Cases, readAll } from "./world.ts";

export const runs: Cases = {
  "session: turns": [
    20,
    async (size, world) => {
      const runtime = await world.open(desk({ maxHistoryTurns: 10 }));
      return () => inTurn(size, async (n) => sound(await runtime.run("desk", prose(20, n), { sessionId: "s" })));
    },
  ],
  "tool loop: turns": [100, (size, world) => world.oneRun({ model: model(size) })],
  "tool loop in memory: turns": [
    200,
    (size, world) => world.oneRun({ model: model(size) }, { store: troupe.memoryStore() }),
  ],
  "tool loop over its contextBudget: turns": [
    100,
    (size, world) => world.oneRun({ model: model(size), tools: [tool("look", prose(1000))], contextBudget: 50_000 }),
  ],
  "tool loop with an anonymizing policy: turns": [
    50,
    (size, world) => {
      const execute = ({ input }: { input: string }): string =>
        `${prose(100)} u${Number.parseInt(input, 10)}@example.com`;
      const mail = [troupe.policy({ name: "mail", rule: troupe.rules.email(), action: "anonymize" })];
      return world.oneRun({ model: model(size), tools: [tool("look", "", { execute })], policies: { tools: mail } });
    },
  ],
  "tool result: words": [
    100_000,
    (size, world) => world.oneRun({ model: model(3), tools: [tool("look", prose(size))] }),
  ],
  "tools offered": [200, (size, world) => world.oneRun({ tools: times(size, (n) => tool(`find_${n}`)) })],
  "calls in one turn": [300, (size, world) => world.oneRun({ model: model(1, size) })],
  "pause and resume: rounds": [
    20,
    async (size, world) => {
      const runtime = await world.open(desk({ model: model(size, 1, () => "pay") }));
      return async () => {
        let run = await runtime.run("desk", "Hi");
        while (run.status === "PAUSED") run = await approve(runtime, run);
        sound(run);
      };
    },
  ],
  "resuming a long run: turns": [
    100,
    async (size, world) => {
      const agent = desk({ model: model(size + 1, 1, (turn) => (turn < size ? "look" : "pay")) });
      const paused = sound(await (await world.open(agent)).run("desk", "Hi"), "PAUSED");
      return async () => sound(await approve(await world.open(agent), paused));
    },
  ],
  "runs at once": [
    100,
    async (size, world) => {
      const runtime = await world.open(desk({ model: model(4) }));
      return () => Promise.all(times(size, async () => sound(await runtime.run("desk", "Hi"))));
    },
  ],
  "recovery: runs": [
    1000,
    async (size, world) => {
      const first = await world.open(desk({ model: { id: "hangs", generate: () => new Promise(() => {}) } }));
      const handles = await Promise.all(times(size, () => first.spawn("desk", "Hi")));
      await first.close({ drainMs: 0 });
      return async () => {
        const second = await world.open(desk());
        for (const { id } of handles) sound(await second.wait(id));
      };
    },
  ],
  "streaming with a policy: deltas": [
    2000,
    async (size, world) => {
      const output = [troupe.policy({ name: "orders", rule: /ORD-\d{6}/, action: "redact" })];
      const runtime = await world.open(desk({ model: talker(size), policies: { output } }));
      return () => readAll(runtime.stream("desk", "Hi"));
    },
  ],
  "session, opened by another runtime: turns": [
    50,
    async (size, world) => {
      const first = await world.open(desk({ maxHistoryTurns: 10 }));
      await inTurn(size, (n) => first.run("desk", prose(20, n), { sessionId: "s" }));
      const second = await world.open(desk({ maxHistoryTurns: 10 }));
      return async () => sound(await second.run("desk", "Hi", { sessionId: "s" }));
    },
  ],
  "session: turns sent at once": [
    20,
    async (size, world) => {
      const runtime = await world.open(desk({ maxHistoryTurns: 10 }));
      return () =>
        Promise.all(times(size, async (n) => sound(await runtime.run("desk", prose(20, n), { sessionId: "s" }))));
    },
  ],
  "approvals in one turn": [
    100,
    async (size, world) => {
      const runtime = await world.open(desk({ model: model(1, size, () => "pay") }));
      return async () => sound(await approve(runtime, sound(await runtime.run("desk", "Hi"), "PAUSED")));
    },
  ],
  "tool loop that changes state: turns": [
    100,
    (size, world) => {
      const execute = ({ input }: { input: string }, { state }: troupe.ToolContext): unknown => (state.latest = input);
      return world.oneRun({ model: model(size), tools: [tool("look", "", { execute })] });
    },
  ],
  "fork: turns": [
    100,
    async (size, world) => {
      const runtime = await world.withRuns(1, size);
      return async () => sound(await runtime.fork("r0", { steer: "Once more." }));
    },
  ],
};
