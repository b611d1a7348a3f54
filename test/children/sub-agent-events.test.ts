import { tool } from "troupe";
import { describe, expect, test } from "vitest";
import { durableStores } from "../support/each-store.ts";
import { sharedNatsServer } from "../support/nats-server.ts";
import { asking, remote, startOn } from "../support/transport.ts";
import { caller, chain } from "../support/tree.mjs";
import { collect, start } from "../support/world.ts";

const pay = tool({ name: "pay", needsApproval: true, execute: () => "Paid." });
const desk = chain(3, [pay]);
const waiting = (events) => events.filter(({ type }) => type === "tool.waiting").map(({ pending }) => pending.id);

describe.each(durableStores())("on $name", ({ make }) => {
  test("a grandchild's question can be answered as soon as the root's stream tells of it", async () => {
    const runtime = await start({ agents: [desk], store: make().store });
    const heard = [];
    runtime.on((event) => heard.push(event));
    const resumed = [];
    for await (const event of runtime.stream(desk, "Refund", { id: "r" }))
      if (event.type === "tool.waiting")
        resumed.push(runtime.resume(event.rootId, { [event.pending.id]: { approve: true } }));

    expect(await Promise.all(resumed)).toMatchObject([{ status: "SUCCEEDED" }]);
    const replayed = await collect(runtime.events("r"));
    expect(waiting(heard)).toEqual(["1.1/1.1/1.1:approval"]);
    expect(waiting(replayed)).toEqual(waiting(heard));
    const answered = replayed.filter(({ type }) => type === "tool.answered").map(({ pendingId }) => pendingId);
    expect(new Set(answered)).toEqual(new Set(waiting(heard)));
  });
});

const newNamespace = sharedNatsServer();

test("a question from below a remote agent is told under the id that the root takes", async () => {
  const place = newNamespace();
  await startOn(place, [desk]);
  const front = caller("front", [asking(remote("a1"))]);
  const runtime = await startOn(place, [front]);
  const events = await collect(runtime.stream(front, "Refund"));
  expect(waiting(events)).toEqual(["1.1/1.1/1.1/1.1/1.1:approval"]);
  expect(events.at(-1).run.pending.map(({ id }) => id)).toEqual(waiting(events));
});
