import { setTimeout as sleep } from "node:timers/promises";
import { agent, graph, memoryStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { gate, start } from "../support/world.ts";

/** Work that notes who did it. The first `pay` outlasts `drainMs`, and goes on until it is let go. */
function shop() {
  const [began, held] = [gate(), gate()];
  const done = [];
  let closer = "old";
  const note = (name) => done.push(`${name} by ${closer}`) && name;
  async function pay() {
    began.open();
    await held.opened;
    return note("pay");
  }
  async function deploy(agents, settings = {}) {
    const store = memoryStore();
    const old = await start({ agents, store, drainMs: 5, ...settings });
    const { id } = await old.spawn(agents[0], "Go");
    await began.opened;
    const closed = old.close();
    await sleep(60);
    held.open();
    await closed;
    closer = "new";
    return (await start({ agents, store })).wait(id);
  }
  return { done, note, pay, deploy };
}

const calling = (...names) => scriptedModel([...names.map((name) => ({ toolCalls: [{ name }] })), "Done."]);

test("a write that outlasts drainMs finishes, and the next call is left to the next runtime", async () => {
  const { done, note, pay, deploy } = shop();
  const tools = [tool({ name: "pay", execute: pay }), tool({ name: "mail", execute: () => note("mail") })];
  const run = await deploy([agent({ name: "desk", tools, model: calling("pay", "mail") })]);
  expect(run.status).toBe("SUCCEEDED");
  expect(done).toEqual(["pay by old", "mail by new"]);
});

test("while one task of a graph writes, no other starts", async () => {
  const { done, note, pay, deploy } = shop();
  const clerk = agent({ name: "clerk", model: scriptedModel(() => note("clerk")) });
  const tasks = {
    pay: { execute: pay },
    look: { effect: "read", execute: () => sleep(30, 1) },
    mail: { after: ["look"], execute: () => note("mail") },
    file: { after: ["look"], agent: clerk },
  };
  expect((await deploy([graph({ name: "order", tasks })])).status).toBe("SUCCEEDED");
  expect(done.toSorted()).toEqual(["clerk by new", "mail by new", "pay by old"]);
});

test("a write that waits for a child gets that child's answer", async () => {
  const { done, note, pay, deploy } = shop();
  const tools = [tool({ name: "pay", execute: pay }), tool({ name: "mail", execute: () => note("mail") })];
  const clerk = agent({ name: "clerk", tools, model: calling("pay", "mail") });
  const refund = tool({ name: "refund", execute: async (_, context) => (await context.run(clerk, "Pay")).output });
  const run = await deploy([agent({ name: "desk", tools: [refund], model: calling("refund") }), clerk]);
  expect(run.status).toBe("SUCCEEDED");
  expect(done).toEqual(["pay by old", "mail by old"]);
});

test.each([{ closeTimeoutMs: 10 }, { drainMs: 0 }])("with %o the write is cut off", async (settings) => {
  const { pay, deploy } = shop();
  const desk = agent({ name: "desk", tools: [tool({ name: "pay", execute: pay })], model: calling("pay") });
  expect((await deploy([desk], settings)).pending).toMatchObject([{ kind: "outcome_unknown" }]);
});
