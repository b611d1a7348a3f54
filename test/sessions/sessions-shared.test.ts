import { sqliteStore } from "troupe";
import { natsStore } from "troupe/nats";
import { describe, expect, test } from "vitest";
import { eventually } from "../support/ledger-world.ts";
import { sharedNatsServer } from "../support/nats-server.ts";
import { startProcess } from "../support/processes.ts";
import { said, sessionDesk } from "../support/session-desk.mjs";
import { approving } from "../support/tree.mjs";
import { gate, scratchStorePath, start } from "../support/world.ts";

const newNamespace = sharedNatsServer();
const chat = { userId: "u1", sessionId: "s1" };
const turnsOf = async (runtime) => (await runtime.sessions.history(chat)).turns;
const inputsOf = async (runtime) => (await turnsOf(runtime)).map(({ messages }) => messages[0]?.content);

describe.each(["SQLite", "NATS"])("on %s", (kind) => {
  function world() {
    const place = kind === "NATS" ? { nats: newNamespace() } : { path: scratchStorePath() };
    const [held, release] = [gate(), gate()];
    const hold = () => {
      held.open();
      return release.opened;
    };
    const { desk, model } = sessionDesk({ hold });
    const store = () => (place.nats ? natsStore(place.nats) : sqliteStore(place.path));
    return {
      model,
      held: held.opened,
      release: release.open,
      open: (options = {}) => start({ agents: [desk], store: store(), leaseMs: 600, ...options }),
      elsewhere: () => startProcess(new URL("../support/session-process.mjs", import.meta.url), place),
    };
  }

  test("messages sent at once from two workers are each answered with all before them", async () => {
    const { open } = world();
    const workers = await Promise.all([open(), open()]);
    const runs = await Promise.all([..."abcdef"].map((text, index) => workers[index % 2].run("desk", text, chat)));
    const order = await inputsOf(workers[0]);

    expect(order.toSorted()).toEqual([..."abcdef"]);
    for (const { input, output } of runs) expect(output).toBe(order.slice(0, order.indexOf(input) + 1).join("; "));
  });

  test("a client with no workers keeps the order of its calls", async () => {
    const { open } = world();
    const client = await open({ workers: 0 });
    const handles = await Promise.all(
      [..."abcd"].map((text, priority) => client.spawn("desk", text, { ...chat, priority })),
    );
    await Promise.all([open(), open()]);
    expect((await handles[3].result()).output).toBe("a; b; c; d");
  });

  test("a resume that races a new message leaves both turns whole, and pays once", async () => {
    const { open } = world();
    const [one, two] = await Promise.all([open(), open()]);
    const { id, pending } = await one.run("desk", "gated:a", chat);
    const runs = await Promise.all([two.resume(id, approving(pending)), one.run("desk", "put:b", chat)]);

    expect(runs.map(({ output }) => output)).toEqual(["put a", "put b"]);
    expect((await turnsOf(one)).map(({ status, messages }) => [status, messages.length])).toEqual(
      Array(2).fill(["SUCCEEDED", 4]),
    );
    expect((await two.sessions.get(chat)).state).toMatchObject({ a: 1, b: 1 });
  });

  test("another worker's turn rejects one message, and is interrupted by the next", async () => {
    const { open, held, model } = world();
    const [one, two] = await Promise.all([open(), open()]);
    const first = one.run("desk", "hold:a", chat);
    await held;

    const rejected = await two.run("desk", "b", { ...chat, whenBusy: "reject" });
    expect(rejected).toMatchObject({ status: "REJECTED", error: { code: "SESSION_BUSY" } });
    expect((await two.run("desk", "c", { ...chat, whenBusy: "interrupt" })).output).toBe("hold:a; c");
    expect(await first).toMatchObject({ status: "CANCELLED", error: { code: "INTERRUPTED" } });
    expect(said(model.requests.at(-1).messages, "tool")).toEqual([expect.stringContaining("outcome is unknown")]);
    expect((await one.run("desk", "d", { ...chat, whenBusy: "reject" })).status).toBe("SUCCEEDED");
  });

  test("a process killed in a tool leaves its state, a truthful turn, and a session that goes on", async () => {
    const { open, elsewhere, model } = world();
    const doomed = elsewhere();
    doomed.begin("run", "put:a, die", { ...chat, id: "cut" });
    await doomed.exited;

    const runtime = await open();
    expect((await runtime.run("desk", "read", chat)).output).toBe('{"last":"a","a":1}');
    expect(said(model.requests[0].messages, "tool")).toEqual(["put a", expect.stringContaining("outcome is unknown")]);

    await runtime.run("desk", "put:a", chat);
    const { pending } = await runtime.get("cut");
    expect((await runtime.resume("cut", { [pending[0].id]: { result: "done" } })).output).toBe("put a; done");
    expect((await runtime.sessions.get(chat)).state).toEqual({ last: "a", a: 2 });
    expect(await inputsOf(runtime)).toEqual(["read", "put:a", "put:a, die"]);
  });

  test("messages that wait in a process that is killed are answered in order by the next", async () => {
    const { open, elsewhere } = world();
    const doomed = elsewhere();
    const ids = [];
    for (const text of ["hold:a", "b", "c"]) ids.push(await doomed.call("spawn", text, chat));
    const watcher = await open({ agents: [] });
    await eventually(async () => expect((await watcher.get(ids[0])).status).toBe("RUNNING"));
    await doomed.kill();
    await watcher.cancel(ids[0]);

    await open();
    expect((await watcher.wait(ids[2])).output).toBe("hold:a; b; c");
  });

  test("bytes and NUL characters come back unchanged in another runtime's prompt", async () => {
    const { open, model } = world();
    const data = new Uint8Array([0, 255, 254, 128]);
    const first = await open();
    await first.run("desk", "a\0b", { ...chat, attachments: [{ data, mediaType: "image/png" }], metadata: { data } });
    await first.close();

    const second = await open();
    await second.run("desk", "c", chat);
    expect(model.requests[1].messages[0]).toEqual(model.requests[0].messages[0]);
    expect(model.requests[1].messages[0].content).toMatchObject([{ text: "a\0b" }, { data }]);
    expect((await second.sessions.get(chat)).metadata).toEqual({ data });
  });
});
