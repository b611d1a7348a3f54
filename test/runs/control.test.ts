import { agent, memoryStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { afterEach, describe, expect, test, vi } from "vitest";
import { calling } from "../support/calls.ts";
import { collect, gate, start, textOf } from "../support/world.ts";

afterEach(() => vi.useRealTimers());

const never = () => new Promise(() => {});
const charging = (options = {}) => tool({ name: "charge", execute: vi.fn(() => "charged"), ...options });
const CHARGE = { toolCalls: [{ name: "charge" }] };

async function deskWith(script, options = {}, runtimeOptions = {}) {
  const model = scriptedModel(script);
  const desk = agent({ name: "desk", model, ...options });
  return { model, desk, runtime: await start({ agents: [desk], ...runtimeOptions }) };
}

describe("timeoutMs", () => {
  test.each([
    [false, undefined],
    [true, "Half an"],
  ])("stops a stalled model; with partialOnTimeout %s the output is %s", async (partialOnTimeout, output) => {
    const { runtime, desk } = await deskWith((_, { onText }) => onText("Half an") ?? never());
    const run = await runtime.run(desk, "Go", { timeoutMs: 20, partialOnTimeout });

    expect([run.status, run.error.code, run.output]).toEqual(["FAILED", "RUN_TIMEOUT", output]);
  });

  test("lists the write that it cut short", async () => {
    const { runtime, desk } = await deskWith([CHARGE], { tools: [charging({ execute: never })], timeoutMs: 200 });

    expect((await runtime.run(desk, "Go")).unknownEffects).toEqual([{ tool: "charge", args: {} }]);
  });

  test.each([
    [0, "SUCCEEDED"],
    [61_000, "FAILED"],
  ])("does not count an hour paused, but counts %i ms spent before it", async (spentMs, status) => {
    vi.useFakeTimers({ toFake: ["Date"] });
    const first = () => vi.advanceTimersByTime(spentMs) && CHARGE;
    const { runtime, desk } = await deskWith([first, "Done."], { tools: [charging({ needsApproval: true })] });
    const { id, pending } = await runtime.run(desk, "Go", { timeoutMs: 60_000 });
    vi.advanceTimersByTime(3_600_000);

    expect((await runtime.resume(id, { [pending[0].id]: { approve: true } })).status).toBe(status);
  });
});

describe("retries", () => {
  test("walk the pipeline again, keep the finished call, and take back the text", async () => {
    const [charge, db] = [charging(), vi.fn()];
    const replies = [{ text: "Half", finishReason: "length" }, new Error("down"), "Done."];
    const options = { tools: [charge], dependencies: { db }, retries: 2, retryDelayMs: 0 };
    const { runtime, desk, model } = await deskWith([CHARGE, () => replies.shift()], options);
    const events = await collect(runtime.stream(desk, "Go"));

    expect([events.at(-1).run.output, textOf(events)]).toEqual(["Done.", "Done."]);
    expect([charge.execute.mock.calls.length, db.mock.calls.length, model.requests.length]).toEqual([1, 3, 4]);
  });

  test("wait longer each time, with the worker free, and then give up", async () => {
    vi.useFakeTimers({ toFake: ["Date", "setTimeout", "clearTimeout"] });
    const times = [];
    const script = ({ messages }) =>
      messages[0].content === "other" ? "Ok." : times.push(Date.now()) && new Error("down");
    const { runtime, desk } = await deskWith(script, { retries: 2, exponentialBackoff: true }, { workers: 1 });
    const failing = runtime.run(desk, "Go");

    expect((await runtime.run(desk, "other")).status).toBe("SUCCEEDED");
    await vi.advanceTimersByTimeAsync(3000);
    expect((await failing).error.code).toBe("MODEL_FAILED");
    expect(times.map((time) => time - times[0])).toEqual([0, 1000, 3000]);
  });
});

describe("steer", () => {
  test("reaches the model after the current calls, from another runtime, and stays in its place", async () => {
    const [store, entered, release] = [memoryStore(), gate(), gate()];
    const tools = [
      charging({ execute: () => entered.open() ?? release.opened }),
      tool({ name: "ask", external: true }),
    ];
    const { runtime, desk, model } = await deskWith(
      [CHARGE, { toolCalls: [{ name: "ask" }] }, "Done."],
      { tools },
      { store },
    );
    const handle = await runtime.spawn(desk, "Go");
    await entered.opened;
    await (await start({ store })).steer(handle.id, "In Dutch");
    release.open();
    const { pending } = await handle.result();
    await runtime.resume(handle.id, { [pending[0].id]: { result: "x" } });

    expect(model.requests[2].messages.map(({ role }) => role)).toEqual([
      "user",
      "assistant",
      "tool",
      "user",
      "assistant",
      "tool",
    ]);
    expect(model.requests[1].messages.at(-1)).toEqual({ role: "user", content: "In Dutch" });
    await expect(handle.steer("Too late")).rejects.toMatchObject({ code: "RUN_ENDED" });
  });

  test.each(["model", "hook"])("that comes while the %s is on the answer is not lost", async (where) => {
    const steerOnce = vi.fn(async () => {}).mockImplementationOnce(() => runtime.steer("r", "In Dutch"));
    const first = async () => (where === "model" ? steerOnce().then(() => "Hello") : "Hello");
    const hooks = { post: [(answer) => steerOnce().then(() => `${answer}!`)] };
    const { runtime, desk } = await deskWith([first, "Hallo"], where === "hook" ? { hooks } : {});
    const events = await collect(runtime.stream(desk, "Go", { id: "r" }));

    expect(events.at(-1).run.output).toBe(where === "hook" ? "Hallo!" : "Hallo");
    expect(textOf(events)).toBe(events.at(-1).run.output);
  });
});

describe("fork", () => {
  test("continues a failed run without repeating its effect or counting its usage", async () => {
    const charge = charging();
    const replies = [{ refusal: "No." }, "Done."];
    const script = [{ ...CHARGE, usage: { inputTokens: 9, outputTokens: 9 } }, () => replies.shift()];
    const { runtime, desk } = await deskWith(script, { tools: [charge] });
    const failed = await runtime.run(desk, "Go", { userId: "u" });
    const [fork, again] = await Promise.all([
      runtime.fork(failed.id, { id: "f" }),
      runtime.fork(failed.id, { id: "f" }),
    ]);

    expect(fork).toMatchObject({ output: "Done.", userId: "u", forkOf: { id: failed.id }, usage: { inputTokens: 0 } });
    expect([again, await runtime.get(failed.id)]).toEqual([fork, failed]);
    expect(charge.execute).toHaveBeenCalledOnce();
  });

  test("from any event either repeats no write or is refused", async () => {
    const charge = charging({ needsApproval: true });
    const { runtime, desk } = await calling([charge], [{ name: "charge" }]);
    const onPending = () => ({ approve: true });
    const { id } = await runtime.run(desk, "Go", { onPending });
    const events = await collect(runtime.events(id));
    const started = events.find(({ type }) => type === "tool.started").id;

    for (const { id: at } of events) {
      const outcome = await runtime.fork(id, { at, onPending }).catch((error) => error);
      expect(outcome.output ?? outcome.code).toBe(at < started ? "FORK_REPEATS_EFFECTS" : "Done.");
    }
    expect(charge.execute).toHaveBeenCalledOnce();
    expect((await runtime.fork(id, { at: started - 1, repeatEffects: true })).pending).toMatchObject([
      { kind: "approval" },
    ]);
  });

  test("of a run cancelled in mid-call asks about the write, and repeats an idempotent call under its old key", async () => {
    const [keys, entered] = [[], gate()];
    const put = tool({
      name: "put",
      effect: "idempotent",
      execute: (_, { idempotencyKey }) => keys.push(idempotencyKey) > 1 || never(),
    });
    const charge = charging({ execute: vi.fn(() => entered.open() ?? never()) });
    const { runtime, desk, model } = await calling([put, charge], [{ name: "put" }, { name: "charge" }]);
    const handle = await runtime.spawn(desk, "Go");
    await entered.opened;
    await expect(runtime.fork(handle.id)).rejects.toThrow(/still going/);
    await handle.cancel();

    const onPending = vi.fn(() => ({ result: "charged" }));
    expect((await runtime.fork(handle.id, { onPending, steer: "Be brief" })).status).toBe("SUCCEEDED");
    expect(onPending).toHaveBeenCalledExactlyOnceWith(
      expect.objectContaining({ kind: "outcome_unknown" }),
      expect.anything(),
    );
    expect([keys[1], charge.execute.mock.calls.length]).toEqual([keys[0], 1]);
    expect(model.requests.at(-1).messages.at(-1).content).toBe("Be brief");
  });
});
