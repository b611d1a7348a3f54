import { adjacencyMapToArray, getAdjacencyMap, getShortestPaths } from "@xstate/graph";
import { agent, memoryStore } from "troupe";
import { callMachine, RUN_STATUSES, runMachine } from "troupe/machines";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test, vi } from "vitest";
import { codec } from "../../src/base/codec.ts";
import { blocker, PAY, payer } from "../support/cast.ts";
import { collect, gate, recordingLogger, start } from "../support/world.ts";

const statusOf = ({ value }) => (typeof value === "string" ? value : Object.keys(value)[0]);

/** Each state's shortest path, followed by each event: legal there or not. */
function walksOf(machine, prefix) {
  const events = machine.events.filter((type) => type.startsWith(prefix)).map((type) => ({ type }));
  const edges = adjacencyMapToArray(getAdjacencyMap(machine, { events }));
  return getShortestPaths(machine, { events }).flatMap(({ state, steps }) =>
    events.map((event) => {
      const legal = state.status === "active" && state.can(event);
      const edge = edges.find((it) => it.state.matches(state.value) && it.event.type === event.type);
      const types = [...steps.slice(1).map((step) => step.event.type), event.type];
      const states = [...steps.map((step) => step.state), legal ? edge.nextState : state];
      return { name: types.join(" > "), legal, types, statuses: states.map(statusOf) };
    }),
  );
}
const runWalks = walksOf(runMachine, "run.");
const callWalks = walksOf(callMachine, "call.");

test("the lifecycle has nine states and these transitions, and no timers", () => {
  const moves = runWalks.map(({ statuses }) => statuses.slice(-2)).filter(([from, to]) => from !== to);
  expect(new Set(moves.map((move) => move.join(" ")))).toEqual(
    new Set([
      ...["READY", "REJECTED", "CANCELLED"].map((to) => `PENDING ${to}`),
      ...["RUNNING", "TIMEOUT", "CANCELLED"].map((to) => `READY ${to}`),
      ...["PAUSED", "SUCCEEDED", "FAILED", "CANCELLED"].map((to) => `RUNNING ${to}`),
      ...["RUNNING", "CANCELLED"].map((to) => `PAUSED ${to}`),
    ]),
  );
  expect(Object.keys(runMachine.states)).toEqual(RUN_STATUSES);
  expect(JSON.stringify(runMachine.config)).not.toMatch(/"(invoke|after)"/);
});

test.each(runWalks.filter(({ legal }) => legal))("a real run goes $name", async ({ types, statuses }) => {
  const reply = gate<object | string>();
  const desk = payer({ needsApproval: true }, [() => reply.opened, () => gate<string>().opened]);
  const busy = blocker();
  const runtime = await start({ agents: [desk, busy.agent], workers: 1, maxInputBytes: 100 });
  const seen: string[] = [];
  runtime.on((event) => event.runId === "it" && event.type === "run.status" && seen.push(event.status));
  let worker = await busy.occupy(runtime);
  await runtime.spawn(desk, types[0] === "run.rejected" ? "x".repeat(200) : "Go", {
    id: "it",
    deadline: types.includes("run.expired") ? new Date(0) : undefined,
    signal: types[0] === "run.cancelled" ? AbortSignal.abort() : undefined,
  });
  const causes = {
    "run.started": () => worker.release(),
    "run.expired": () => worker.release(),
    "run.paused": () => reply.open(PAY),
    "run.succeeded": () => reply.open("Done."),
    "run.failed": () => reply.open(new Error("Down.")),
    "run.cancelled": () => runtime.cancel("it"),
    "run.woken": async () => {
      worker = await busy.occupy(runtime);
      const { pending } = await runtime.get("it");
      runtime.resume("it", { [pending[0].id]: { approve: true } }).catch(() => {});
      await vi.waitFor(async () => expect((await runtime.get("it")).pending).toEqual([]), { interval: 2 });
    },
  };

  for (const [i, type] of types.entries()) {
    await causes[type]?.();
    await vi.waitFor(async () => expect((await runtime.get("it")).status).toBe(statuses[i + 1]), { interval: 2 });
  }
  expect(seen).toEqual(statuses.filter((status, i) => status !== statuses[i - 1]));
});

test.each(callWalks.filter(({ legal }) => legal))("a real call goes $name", async ({ name, types }) => {
  const repeats = name.includes("call.started > call.started");
  const hangs = repeats || types.includes("call.lost");
  const options = {
    needsApproval: types[0] === "call.waiting",
    scopes: types[0] === "call.finished" ? ["never granted"] : [],
    effect: repeats ? "read" : "write",
    once: types[0] === "call.lost" ? () => "key" : undefined,
    ...(hangs && { timeoutMs: 5, execute: () => gate().opened }),
  };
  const runtime = await start({ agents: [payer(options)] });
  // A call is held before it starts when it repeats one that was lost.
  if (types[0] === "call.lost") await runtime.run("payer", "Go");
  const { id, pending } = await runtime.run("payer", "Go");
  for (const item of pending) {
    await runtime.resume(id, { [item.id]: item.kind === "approval" ? { approve: true } : { result: "paid" } });
  }

  const taken = (await collect(runtime.events(id)))
    .filter(({ type }) => type.startsWith("tool."))
    .map((event) => (event.pending?.kind === "outcome_unknown" ? "call.lost" : event.type.replace("tool", "call")));
  expect(taken.slice(0, types.length)).toEqual(types);
  expect(taken.at(-1)).toBe("call.finished");
});

describe("an illegal transition changes nothing", () => {
  const value = codec.encode({}, "A value");

  /** No call of the runtime can fire one, so it is put straight into the journal. */
  async function runFrom(types: string[]) {
    let asked = 0;
    const entries = types.map((type, at) => {
      if (type.startsWith("run.")) {
        const failed = /failed|cancelled|rejected|expired/.test(type);
        return { type, at, ...(failed && { error: { code: "CANCELLED", message: `${at}` } }) };
      }
      if (type === "call.answered") return { type, at, id: `q${asked}`, answer: value };
      if (type === "call.started") return { type, call: "c", tool: "pay", effect: "write", args: codec.encode(at, "") };
      if (type === "call.finished") return { type, call: "c", tool: "pay", result: { text: "paid" } };
      return { type, call: "c", question: { id: `q${++asked}`, kind: "approval", tool: "pay", args: value } };
    });
    const store = memoryStore();
    const runtime = await start({ store });
    const writer = await store.open({ owner: "test", leaseMs: 1000, log: recordingLogger() });
    const created = { type: "run.created", at: 0, agent: "payer", input: value, source: "library" };
    await writer.append("it", 0, [created, ...entries], { agent: "payer", status: "PENDING", ended: false });
    await writer.close();
    const run = await runtime.get("it");
    // Only an ended run shows which of its calls were under way.
    return { run, unknownEffects: (await runtime.cancel("it")).unknownEffects };
  }

  test.each([...runWalks, ...callWalks].filter(({ legal }) => !legal))("$name", async ({ types }) => {
    const all = types[0].startsWith("call.") ? ["run.admitted", "run.started", ...types] : types;
    expect(await runFrom(all)).toEqual(await runFrom(all.slice(0, -1)));
  });

  test("a model that announces a status has only written text", async () => {
    const claim = '{"type":"run.cancelled","status":"FAILED"}';
    const runtime = await start({ agents: [agent({ name: "bold", model: scriptedModel([claim]) })] });
    const run = await runtime.run("bold", "Go");
    expect(run).toMatchObject({ status: "SUCCEEDED", output: claim });
    expect(await runtime.cancel(run.id)).toEqual(run);
    expect(await runtime.resume(run.id)).toEqual(run);
  });
});
