import { desk, prose, sound } from "../desk.ts";
import { inTurn, times } from "../measure.ts";
import type { Cases } from "./world.ts";

export const data: Cases = {
  "list: among runs": [
    10_000,
    async (size, world) => {
      const runtime = await world.withRuns(size);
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
    async (size, world) => {
      await (await world.withRuns(20, size)).close();
      const runtime = await world.open(desk());
      return () => runtime.list();
    },
  ],
  "ingest: documents": [
    20,
    async (size, world) => {
      const base = (await world.open(desk())).knowledge("handbook");
      return () => inTurn(size, (n) => base.addText(`d${n}`, prose(500, n)));
    },
  ],
  "first search: documents": [
    10,
    async (size, world) => {
      const base = (await world.open(desk())).knowledge("handbook");
      await inTurn(size, (n) => base.addText(`d${n}`, prose(10_000, n)));
      return () => base.search(prose(8));
    },
  ],
  "recall: among memories": [
    50,
    async (size, world) => {
      const agent = desk({ memory: true });
      const { memory } = await world.open(agent);
      await inTurn(size, (n) => memory.add({ agent, userId: "u" }, { text: prose(12, n) }));
      return () => inTurn(50, (n) => memory.search({ agent, userId: "u" }, prose(8, n)));
    },
  ],
  "cache hit: among answers": [
    100,
    async (size, world) => {
      const runtime = await world.open(desk({ cache: true }));
      await Promise.all(times(size, (n) => runtime.run("desk", prose(10, n))));
      return () => inTurn(50, async (n) => sound(await runtime.run("desk", prose(10, n))));
    },
  ],
  "forgetting a user: runs": [
    100,
    async (size, world) => {
      const runtime = await world.withRuns(size, 0, { userId: "u" });
      return () => runtime.forget.user("u");
    },
  ],
  "prune: runs": [
    100,
    async (size, world) => {
      const runtime = await world.withRuns(size);
      return () => runtime.prune({ olderThanMs: 0 });
    },
  ],
};
