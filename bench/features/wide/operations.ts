// Reports, chats, checks before a deploy, and forgetting a tenant.
import { evaluate, replay } from "../../../dist/src/interfaces/testing/index.js";
import { desk, model, sound } from "../desk.ts";
import { inTurn, times } from "../measure.ts";
import { listener, desk as shopDesk } from "./shop.ts";
import { SHOP } from "./waiting.ts";
import type { Cases } from "./world.ts";

export const operations: Cases = {
  "usage: runs": [
    1000,
    async (size, world) => {
      const runtime = await world.withRuns(size);
      return () => runtime.usage({ by: ["tenantId", "day"] });
    },
  ],
  "HTTP usage: runs": [
    1000,
    async (size, world) => {
      const ask = await world.overHttp(await world.withRuns(size));
      return () => ask("/v1/usage?by=tenantId,day");
    },
  ],
  "CLI usage: runs": [1000, (size, world) => world.withRuns(size).then(() => () => world.cli("usage"))],
  "HTTP word search: among runs": [
    1000,
    async (size, world) => {
      const ask = await world.overHttp(await world.withRuns(size));
      return () => inTurn(10, (n) => ask(`/v1/runs?text=r${size - 1 - n}`));
    },
  ],
  "useChat: turns": [
    10,
    async (size, world) => {
      const ask = await world.overHttp(await world.open(desk({ model: model(1) })));
      const say = (n: number): object => ({ id: `m${n}`, role: "user", parts: [{ type: "text", text: "Hi" }] });
      return () => inTurn(size, (n) => ask("/v1/ui/desk", { id: "chat", messages: [say(n)] }));
    },
  ],
  "AG-UI: tool calls": [
    20,
    async (size, world) => {
      const ask = await world.overHttp(await world.open(desk({ model: model(size) })));
      return () =>
        ask("/v1/ag-ui/desk", { threadId: "chat", runId: "r", messages: [{ id: "m", role: "user", content: "Hi" }] });
    },
  ],
  "evaluate: cases": [
    100,
    async (size) => () =>
      evaluate({
        agents: { shopDesk },
        cases: times(size, (n) => ({ input: `Hi ${n}` })),
        scorers: { done: ({ run }) => !!sound(run) },
      }),
  ],
  "replay: runs": [
    100,
    (size, world) => world.withRuns(size, 2).then(() => () => replay({ store: world.store, agent: shopDesk })),
  ],
  "CLI replay: runs": [100, (size, world) => world.withRuns(size, 2).then(() => () => world.cli("replay", SHOP))],
  "CLI export: turns": [100, (size, world) => world.withRuns(1, size).then(() => () => world.cli("export", "r0"))],
  "CLI check: waiting runs": [
    100,
    async (size, world) => {
      const runtime = await world.open(listener);
      await Promise.all(times(size, () => runtime.run(listener, "1")));
      return () => world.cli("check", SHOP);
    },
  ],
  "forgetting a tenant: runs": [
    100,
    async (size, world) => {
      const runtime = await world.withRuns(size, 0, { tenantId: "acme" });
      return () => runtime.forget.tenant("acme");
    },
  ],
};
