import { setTimeout as sleep } from "node:timers/promises";
import { agent, memoryStore } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test } from "vitest";
import { durableStores } from "../support/each-store.ts";
import { caller } from "../support/tree.mjs";
import { collect, gate, start, textOf } from "../support/world.ts";

const stores = [...durableStores(), { name: "memory", make: () => ({ store: memoryStore(), contents: undefined }) }];

/** Writes "0 1 2 3 4 ", waits for `goOn`, and writes the rest. */
function counter() {
  const [halfway, goOn] = [gate(), gate()];
  const model = {
    id: "counter",
    async generate(_, { onText }) {
      for (const digit of "01234") onText(`${digit} `);
      halfway.open();
      await goOn.opened;
      for (const digit of "56789") onText(`${digit} `);
      return { text: WHOLE, toolCalls: [], finishReason: "stop" };
    },
  };
  return { writer: agent({ name: "writer", model }), halfway, goOn };
}
const WHOLE = "0 1 2 3 4 5 6 7 8 9 ";

describe.each(stores)("on $name", ({ make }) => {
  test.each([undefined, 2])(
    "a reader elsewhere who joins halfway, after event %s, gets all of the text",
    async (after) => {
      const { store } = make();
      const { writer, halfway, goOn } = counter();
      const [worker, other] = [
        await start({ agents: [writer], store }),
        await start({ agents: [writer], store, workers: 0 }),
      ];
      void collect(worker.stream(writer, "Count.", { id: "it" }));
      await halfway.opened;
      const told = [];
      for await (const event of other.events("it", { after })) {
        if (event.type.startsWith("text.")) told.push(event.text ?? "reset");
        if (event.type === "text.delta") goOn.open();
      }
      expect(told).toEqual([...(after ? ["reset"] : []), "0 1 2 3 4 ", "5 ", "6 ", "7 ", "8 ", "9 "]);
    },
  );

  test("a reader who learns of a claim before the worker that made it does still gets the text", async () => {
    const { store } = make();
    const { writer, goOn } = counter();
    async function open(options) {
      const connection = await store.open(options);
      const append = connection.append.bind(connection);
      const lateForClaims = (id, head, entries, ...rest) =>
        append(id, head, entries, ...rest).then((next) =>
          entries[0].type === "run.claimed" ? sleep(300, next) : next,
        );
      return Object.assign(connection, { append: lateForClaims });
    }
    const client = await start({ agents: [writer], store, workers: 0 });
    await client.spawn(writer, "Count.", { id: "it" });
    const reader = await start({ agents: [writer], store, workers: 0 });
    const worker = start({ agents: [writer], store: { open } });
    const told = [];
    for await (const event of reader.events("it")) if (told.push(event) && event.type === "text.delta") goOn.open();
    expect(textOf(told)).toBe(WHOLE);
    await worker;
  });

  test.each(["writer", "boss"])("a client that streams %s gets each delta, however quick the worker", async (name) => {
    const { store } = make();
    const deltas = Array.from({ length: 200 }, (_, index) => `${index} `);
    const writer = agent({ name: "writer", model: scriptedModel([{ deltas }]) });
    const agents = [writer, caller("boss", [writer])];
    const [client] = await Promise.all([0, 4, 4].map((workers) => start({ agents, store, workers })));
    for (const events of await Promise.all(Array.from({ length: 20 }, () => collect(client.stream(name, "Go."))))) {
      const own = events.filter((event) => event.path.at(-1) === "writer");
      expect(own.filter(({ type }) => type === "text.delta").map(({ text }) => text)).toEqual(deltas);
      expect(textOf(own)).toBe(deltas.join(""));
      expect(events.at(-1).run.status).toBe("SUCCEEDED");
    }
  });

  test("after a handoff, the answer streams as the root's own text, whichever worker writes it", async () => {
    const { store } = make();
    const deltas = ["one ", "two ", "three"];
    const billing = agent({ name: "billing", model: scriptedModel([{ deltas }]) });
    const model = scriptedModel([{ toolCalls: [{ name: "transfer_to_billing" }] }]);
    const agents = [agent({ name: "desk", model, handoffs: [billing] })];
    const [client] = await Promise.all([0, 4, 4].map((workers) => start({ agents, store, workers })));
    for (const events of await Promise.all(Array.from({ length: 10 }, () => collect(client.stream("desk", "Go."))))) {
      const own = events.filter(({ type, path }) => type === "text.delta" && path.length === 1);
      expect(own.map(({ text }) => text)).toEqual(deltas);
    }
  });

  test("text that was read elsewhere is forgotten with its run", async () => {
    const { store, contents } = make();
    const agents = [agent({ name: "writer", model: scriptedModel(["The word is xyzzy."]) })];
    const [client] = await Promise.all([0, 4].map((workers) => start({ agents, store, workers })));
    expect(textOf(await collect(client.stream("writer", "Go.", { id: "it" })))).toBe("The word is xyzzy.");
    await client.forget.run("it");
    expect((await contents?.()) ?? "").not.toContain("xyzzy");
  });
});

test("a run that nobody reads elsewhere sends nothing through the store", async () => {
  const inner = memoryStore();
  const journals = new Set();
  const store = {
    async open(options) {
      const connection = await inner.open(options);
      const append = connection.append.bind(connection);
      return Object.assign(connection, { append: (id, ...rest) => journals.add(id) && append(id, ...rest) });
    },
  };
  const agents = [agent({ name: "writer", model: scriptedModel([{ deltas: ["a", "b"] }]) })];
  const [worker] = await Promise.all([start({ agents, store }), start({ agents, store, workers: 0 })]);
  expect(textOf(await collect(worker.stream("writer", "Go.", { id: "it" })))).toBe("ab");
  expect([...journals]).toEqual(["it"]);
});
