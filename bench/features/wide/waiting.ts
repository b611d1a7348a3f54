// Workflows, signals, `once`, notices and limits, through each interface.
import { join } from "node:path";
import * as troupe from "../../../dist/src/index.js";
import { desk, model, sound, tool } from "../desk.ts";
import { inTurn, times } from "../measure.ts";
import { listener, stepper } from "./shop.ts";
import type { Cases, Job } from "./world.ts";

export const SHOP = join(import.meta.dirname, "shop.ts");

async function signalling(runtime: troupe.Runtime, count: number, send?: Job): Promise<Job> {
  sound(await runtime.run("listener", String(count), { id: "r0" }), "PAUSED");
  return async () => {
    await inTurn(count, send ?? (() => runtime.signal("r0", "paid")));
    sound(await runtime.wait("r0", { until: "ended" }));
  };
}

const stepping =
  (runtime: troupe.Runtime, count: number): Job =>
  async () =>
    sound(await runtime.run("stepper", String(count)));

const atOnce =
  (runtime: troupe.Runtime, count: number, options = (_n: number): troupe.RunOptions => ({})): Job =>
  () =>
    Promise.all(times(count, async (n) => sound(await runtime.run("desk", "Hi", options(n)))));

export const waiting: Cases = {
  "workflow: steps": [100, async (size, world) => stepping(await world.open(stepper), size)],
  "remote workflow: steps": [100, async (size, world) => stepping(await world.callerOf(stepper), size)],
  "HTTP workflow: steps": [
    100,
    async (size, world) => {
      const ask = await world.overHttp(await world.open(stepper));
      return () => ask("/v1/runs", { agent: "stepper", input: String(size) });
    },
  ],
  "CLI workflow: steps": [100, async (size, world) => () => world.cli("run", SHOP, String(size), "--agent", "stepper")],
  "workflow: signals": [50, async (size, world) => signalling(await world.open(listener), size)],
  "remote workflow: signals": [50, async (size, world) => signalling(await world.callerOf(listener), size)],
  "HTTP workflow: signals": [
    50,
    async (size, world) => {
      const runtime = await world.open(listener);
      const ask = await world.overHttp(runtime);
      return signalling(runtime, size, () => ask("/v1/runs/r0/signal", { name: "paid" }));
    },
  ],
  "workflow: spawned runs": [
    50,
    async (size, world) => {
      const agent = desk();
      const spawner = troupe.workflow({
        name: "spawner",
        run: (_, context) => Promise.all(times(size, (n) => context.spawn(agent, "Hi", { key: `run${n}` }))),
      });
      const runtime = await world.open(spawner, { agents: [spawner, agent] });
      return async () => sound(await runtime.run(spawner, "Go"));
    },
  ],
  "once: keys in one turn": [
    50,
    (size, world) => {
      const look = tool("look", "Paid.", { effect: "write", once: ({ input }: { input: string }) => input });
      return world.oneRun({ model: model(1, size), tools: [look] });
    },
  ],
  "once: runs that race for one key": [
    20,
    async (size, world) => {
      const look = tool("look", "Paid.", { effect: "write", once: () => "order 7" });
      return atOnce(await world.open(desk({ model: model(1), tools: [look] })), size);
    },
  ],
  "notify: runs": [
    100,
    async (size, world) => {
      const owed = new Set(times(size, (n) => `r${n}`));
      const runtime = await world.open(desk(), { notify: ({ run }) => void owed.delete(run.id) });
      return async () => {
        await atOnce(runtime, size, (n) => ({ id: `r${n}` }))();
        while (owed.size > 0) await new Promise((resolve) => setTimeout(resolve, 1));
      };
    },
  ],
  "limit of four: runs at once": [
    100,
    async (size, world) => {
      const limits: troupe.RuntimeOptions["limits"] = ({ tenantId }) => [{ key: `tenant:${tenantId}`, running: 4 }];
      return atOnce(await world.open(desk(), { limits }), size, () => ({ tenantId: "acme" }));
    },
  ],
};
