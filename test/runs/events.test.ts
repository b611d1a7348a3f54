import { agent, sqliteStore } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test, vi } from "vitest";
import { greeter, PAY, payer } from "../support/cast.ts";
import { collect, gate, scratchStorePath, start } from "../support/world.ts";

const deltasOf = (events) => events.filter(({ type }) => type === "text.delta").map(({ text }) => text);
const stored = (events) => events.filter(({ id }) => id !== undefined);

/** Writes "One two ", waits for the test, and then goes on to `rest`. */
function slowWriter(rest = {}, options = {}) {
  const [begun, go] = [gate<AbortSignal>(), gate()];
  const write = async (_, { onText, signal }) => {
    onText("One ");
    onText("two ");
    begun.open(signal);
    await go.opened;
    onText("three.");
    return { text: "One two three.", deltas: [], ...rest };
  };
  return { writer: payer(options, [write]), begun: begun.opened, finish: go.open };
}

test.each([undefined, "chosen"])("deltas come in order with stored events, for stream and on (id: %s)", async (id) => {
  const desk = payer({}, [{ ...PAY, deltas: ["One ", "moment."] }, "Paid."]);
  const runtime = await start({ agents: [desk], store: sqliteStore(scratchStorePath()) });
  const heard = [];
  const unsubscribe = runtime.on((event) => heard.push(event));
  const events = await collect(runtime.stream(desk, "Go", { id }));
  unsubscribe();
  await runtime.run(desk, "Unheard");

  const told = events.filter(({ type }) => !type.startsWith("step.")).map((it) => it.text ?? it.status ?? it.type);
  expect(told.join("|")).toBe(
    "PENDING|READY|RUNNING|One |moment.|model.finished|tool.started|tool.finished|Paid.|model.finished|SUCCEEDED|run.settled",
  );
  expect(heard).toEqual(events);
});

test("a second runtime replays through a pause, with the same ids, from any point", async () => {
  const path = scratchStorePath();
  const runtime = await start({ agents: [payer({ needsApproval: true })], store: sqliteStore(path) });
  const heard = [];
  runtime.on((event) => heard.push(event));
  const handle = await runtime.spawn("payer", "Go");
  await runtime.resume(handle.id, { [(await handle.result()).pending[0].id]: { approve: true } });
  expect((await handle.result()).status).toBe("SUCCEEDED");

  const other = await start({ store: sqliteStore(path) });
  const replay = await collect(other.events(handle.id));
  expect(replay).toEqual(stored(heard));
  expect(replay.flatMap(({ run }) => run?.status ?? [])).toEqual(["PAUSED", "SUCCEEDED"]);
  for (const [i, { id }] of replay.entries()) {
    expect(await collect(other.events(handle.id, { after: id }))).toEqual(replay.slice(i + 1));
  }
  await expect(collect(other.events("nobody"))).rejects.toMatchObject({ code: "UNKNOWN_RUN" });
});

test("a late reader gets the text so far, and one in another runtime the same stored events", async () => {
  const path = scratchStorePath();
  const { writer, begun, finish } = slowWriter();
  const runtime = await start({ agents: [writer], store: sqliteStore(path) });
  const other = await start({ store: sqliteStore(path) });
  const handle = await runtime.spawn(writer, "Go");
  await begun;
  const [late, back, afar] = [[], [], []];
  const read = async (events, into) => {
    for await (const event of events) into.push(event);
  };
  const readers = [
    read(handle.events(), late),
    read(handle.events({ after: 2 }), back),
    read(other.events(handle.id), afar),
  ];
  await vi.waitUntil(() => deltasOf(late).length > 0 && deltasOf(back).length > 0, { timeout: 10_000 });
  finish();

  await Promise.all(readers);
  expect(deltasOf(late)).toEqual(["One two ", "three."]);
  expect(back.filter(({ id }) => !id).map(({ type }) => type)).toEqual(["text.reset", "text.delta", "text.delta"]);
  expect(stored(afar)).toEqual(stored(late));
});

test("streaming under another user's id shows nothing of their run", async () => {
  const runtime = await start({ agents: [greeter] });
  const own = runtime.run(greeter, "Private", { id: "taken", userId: "one" });
  const events = runtime.stream(greeter, "Hi", { id: "taken", userId: "two" });
  await expect(events.next()).rejects.toMatchObject({ code: "ID_CONFLICT" });
  expect((await own).status).toBe("SUCCEEDED");
});

test("a cancel in mid-stream aborts the model, starts no tool, and is final", async () => {
  const execute = vi.fn();
  const { writer, begun, finish } = slowWriter(PAY, { execute });
  const runtime = await start({ agents: [writer] });
  const reading = collect(runtime.stream(writer, "Go", { id: "it" }));
  const signal = await begun;
  const cancelled = await runtime.cancel("it");
  finish();

  const events = await reading;
  expect(signal.aborted).toBe(true);
  expect(deltasOf(events)).toEqual(["One ", "two "]);
  expect(events.at(-1).run).toEqual(cancelled);
  expect(await runtime.get("it")).toMatchObject({ status: "CANCELLED" });
  expect(execute).not.toHaveBeenCalled();
});

test("a reader who falls far behind holds a bounded number of events, and loses no text", async () => {
  const deltas = Array.from({ length: 100_000 }, (_, i) => `${i % 10}`);
  const runtime = await start({ agents: [agent({ name: "long", model: scriptedModel([{ deltas }]) })] });
  const unread = runtime.stream("long", "Go", { id: "it" });
  await runtime.run("long", "Go", { id: "it" });
  const pieces = deltasOf(await collect(unread));
  expect(pieces.join("")).toBe(deltas.join(""));
  expect(pieces.length).toBeGreaterThan(9900);
  expect(pieces.length).toBeLessThanOrEqual(10_001);
});

test("a run goes on when its reader walks away", async () => {
  const runtime = await start({ agents: [greeter] });
  const events = runtime.stream(greeter, "Hi");
  const { value } = await events.next();
  await events.return();
  expect((await runtime.wait(value.runId)).output).toBe("Hello.");
});

test("a listener that subscribes again hears each event once", async () => {
  const runtime = await start({ agents: [greeter] });
  const heard = [];
  const listen = () => {
    const unsubscribe = runtime.on((event) => {
      unsubscribe();
      if (heard.push(event) < 1000) listen();
    });
  };
  listen();
  const events = await collect(runtime.stream(greeter, "Hi"));
  expect(heard).toEqual(events);
  expect(() => runtime.on("run.settled")).toThrow(/listener/);
});

test("list filters and pages, newest first, and shows each run's source", async () => {
  const runtime = await start({ agents: [greeter, payer({ needsApproval: true })] });
  for (const id of "abc") await runtime.run(greeter, "Hi", { id, userId: id === "b" ? "one" : "two" });
  await runtime.run("payer", "Go", { id: "d", userId: "one", source: "cli" });
  const ids = async (query) => (await runtime.list(query)).runs.map(({ id }) => id).join("");

  expect(await ids({ status: "PAUSED" })).toBe("d");
  expect(await ids({ userId: "one" })).toBe("db");
  expect(await ids({ agent: "greeter", userId: "two" })).toBe("ca");
  const { runs, cursor } = await runtime.list({ limit: 2 });
  expect(runs.map(({ source }) => source)).toEqual(["cli", "library"]);
  await runtime.run(greeter, "Newer");
  expect(await runtime.list({ limit: 2, cursor })).toEqual({ runs: [await runtime.get("b"), await runtime.get("a")] });
});

test("another runtime's writes to the same file never make a stream take its text back", async () => {
  const path = scratchStorePath();
  const { writer, begun, finish } = slowWriter();
  const runtime = await start({ agents: [writer], store: sqliteStore(path) });
  const events = collect(runtime.stream(writer, "Go", { id: "r" }));
  await begun;
  const other = await start({ store: sqliteStore(path) });
  const told = gate();
  void (async () => {
    for await (const { type } of runtime.events("r")) if (type === "run.steered") told.open();
  })();
  await other.steer("r", "Go on");
  await told.opened;
  await runtime.cancel("r");
  finish();

  expect((await events).filter(({ type }) => type.startsWith("text."))).toMatchObject([
    { text: "One " },
    { text: "two " },
  ]);
});
