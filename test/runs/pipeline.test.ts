import { agent, memoryStore, policy, rules, tool, WAITING } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test, vi } from "vitest";
import { calling } from "../support/calls.ts";
import { gate, start } from "../support/world.ts";

async function withSteps(steps, options = {}) {
  const model = scriptedModel(["Hello."]);
  const desk = agent({ name: "desk", model, steps, ...options });
  return { model, desk, runtime: await start({ agents: [desk] }) };
}
const statusOf = (run, step) => run.steps.find(({ name }) => name === step)?.status;

test("every step leaves one receipt, and the run reports its usage", async () => {
  const model = scriptedModel([{ text: "Hello.", usage: { inputTokens: 7, outputTokens: 2 } }]);
  const { runtime, desk } = await withSteps([], { model });
  const run = await runtime.run(desk, "Hi");

  expect(run.steps.map(({ name }) => name)).toEqual(desk.steps.map(({ name }) => name));
  expect([statusOf(run, "select_tools"), statusOf(run, "execute")]).toEqual(["SKIPPED", "SUCCEEDED"]);
  expect(run.usage).toMatchObject({ inputTokens: 7, outputTokens: 2, own: { inputTokens: 7, modelCalls: 1 } });
});

test("instructions may be a function of the run, and the input is the last message, unchanged", async () => {
  const { runtime, desk, model } = await withSteps([], {
    instructions: async ({ userId, metadata }) => `Serve ${userId} in ${metadata.language}.`,
  });
  await runtime.run(desk, " Hi\0\n", { userId: "u1", metadata: { language: "Dutch" } });

  expect(model.requests[0].messages).toEqual([
    { role: "system", content: "Serve u1 in Dutch." },
    { role: "user", content: " Hi\0\n" },
  ]);
});

test("users insert, replace and remove steps by name", async () => {
  const { runtime, desk, model } = await withSteps([
    { before: "build_prompt", step: { name: "look_up", run: () => ({ tier: "gold", note: "from the CRM" }) } },
    {
      replace: "build_prompt",
      step: { name: "my_prompt", run: ({ tier }) => ({ messages: [{ role: "user", content: tier }] }) },
    },
    { after: "execute", step: { name: "shout", run: ({ output }) => ({ output: output.toUpperCase() }) } },
    { remove: "fit_context" },
  ]);
  const run = await runtime.run(desk, "Hi");

  expect(run.output).toBe("HELLO.");
  expect(model.requests[0].messages).toEqual([{ role: "user", content: "gold" }]);
  expect(run.steps).toContainEqual(expect.objectContaining({ name: "look_up", note: "from the CRM" }));
  expect(statusOf(run, "fit_context")).toBeUndefined();
  expect(() => agent({ name: "x", model, steps: [{ remove: "nope" }] })).toThrow(/no step "nope"/);
});

test("skipRest skips all but the steps that always run", async () => {
  const { runtime, desk, model } = await withSteps([
    { before: "select_model", step: { name: "canned", run: () => ({ output: "Closed", skipRest: true }) } },
    { after: "execute", step: { name: "sign", always: true, run: ({ output }) => ({ output: `${output}!` }) } },
  ]);
  const run = await runtime.run(desk, "Hi");

  expect([run.output, statusOf(run, "execute"), model.requests.length]).toEqual(["Closed!", "SKIPPED", 0]);
});

test("on resume a recorded step is reused and a derived one runs again", async () => {
  const [recorded, derived] = [vi.fn(() => ({ at: new Date(5) })), vi.fn()];
  const steps = [
    { before: "execute", step: { name: "recorded", run: recorded } },
    { before: "execute", step: { name: "derived", derived: true, run: derived } },
  ];
  const { runtime, desk } = await calling(
    [tool({ name: "pay", needsApproval: true, execute() {} })],
    [{ name: "pay" }],
    { steps },
  );
  const paused = await runtime.run(desk, "Go");
  const done = await runtime.resume(paused.id, { [paused.pending[0].id]: { approve: true } });

  expect([statusOf(paused, "execute"), statusOf(done, "execute")]).toEqual(["PAUSED", "SUCCEEDED"]);
  expect(recorded).toHaveBeenCalledOnce();
  expect(derived.mock.calls.map(([state]) => state.at)).toEqual([new Date(5), new Date(5)]);
});

test("a step pauses for approval, and the run resumes at it by name", async () => {
  const review = {
    name: "review",
    run({ output }, { requestApproval }) {
      const answer = requestApproval({ draft: output });
      return answer === WAITING ? WAITING : { output: answer.args.draft };
    },
  };
  const store = memoryStore();
  const model = scriptedModel(["Hello."]);
  const runtimeWith = (...steps) =>
    start({
      store,
      agents: [agent({ name: "desk", model, steps: steps.map((step) => ({ after: "execute", step })) })],
    });

  const { id, pending } = await (await runtimeWith(review)).run("desk", "Hi");
  const answers = { [pending[0].id]: { approve: true, args: { draft: "Good day." } } };
  expect(pending).toMatchObject([{ tool: "review", args: { draft: "Hello." } }]);

  await expect((await runtimeWith()).resume(id, answers)).rejects.toMatchObject({ code: "UNKNOWN_STEP" });
  const moved = await runtimeWith(review, { name: "added_since", run() {} });
  expect((await moved.resume(id, answers)).output).toBe("Good day.");
  expect(model.requests).toHaveLength(1);
});

test("no step starts after a cancel", async () => {
  const [entered, release, later] = [gate(), gate(), vi.fn()];
  const { runtime, desk } = await withSteps([
    { before: "execute", step: { name: "slow", run: () => entered.open() ?? release.opened } },
    { before: "execute", step: { name: "later", run: later } },
  ]);
  const handle = await runtime.spawn(desk, "Hi");
  await entered.opened;
  const run = await handle.cancel();
  release.open();
  await new Promise(setImmediate);

  expect(statusOf(run, "slow")).toBe("CANCELLED");
  expect(later).not.toHaveBeenCalled();
});

test.each([
  [() => Promise.reject(new Error("boom")), "STEP_FAILED", /Step "mine" failed: boom/],
  [() => ({ client: new URLSearchParams().keys() }), "UNSTORABLE_VALUE", /step "mine" cannot be stored at \.client/],
  [() => WAITING, "STEP_FAILED", /no open request/],
])("a step that goes wrong fails its run, by name", async (run, code, message) => {
  const { runtime, desk } = await withSteps([{ before: "execute", step: { name: "mine", run } }]);
  const failed = await runtime.run(desk, "Hi");

  expect(failed.error).toEqual({ code, message: expect.stringMatching(message) });
  expect(statusOf(failed, "mine")).toBe("FAILED");
});

/** The paths to all that can be called from a value: functions, and instances of classes. */
function callablesIn(value, path = "") {
  if (typeof value === "function") return [path];
  if (typeof value !== "object" || value === null) return [];
  if (!Array.isArray(value) && Object.getPrototypeOf(value) !== Object.prototype) return [path];
  return Reflect.ownKeys(value).flatMap((key) =>
    callablesIn(value[key], path ? `${path}.${String(key)}` : String(key)),
  );
}

const masking = { input: [policy({ name: "emails", rule: rules.email(), action: "anonymize" })] };

test("a user's step reaches only its context and the documented state, whatever features are on", async () => {
  const spy = { name: "spy", applies: vi.fn(() => true), run: vi.fn() };
  const { runtime, desk } = await withSteps([{ after: "save", step: spy }], {
    model: scriptedModel(["Hello.", "Hello again."]),
    tools: [tool({ name: "pay", execute() {} })],
    memory: { model: scriptedModel([]) },
    cache: true,
    policies: masking,
  });
  for (const input of ["Hi", "I am ada@example.com"]) await runtime.run(desk, input, { userId: "u1", sessionId: "s" });

  const [{ model: _, note: __, ...state }, context] = spy.run.mock.calls[1];
  expect(Object.keys(state).sort().join(" ")).toBe(
    "dependencies history input intent learnings messages metadata output passages profile recalled runId scopes " +
      "sessionId summary tenantId tools userId",
  );
  expect(state).toMatchObject({ output: "Hello again.", userId: "u1", history: [{}], tools: expect.any(Array) });
  expect(callablesIn(state)).toEqual([]);
  expect(spy.applies.mock.calls[1]).toEqual([spy.run.mock.calls[1][0]]);
  expect(Reflect.ownKeys(context)).toEqual(["signal", "requestApproval"]);
});

test("a user's step may give its fields any name, and turns nothing off by it, before or after a pause", async () => {
  const mine = { services: ["gas"], middleware: {}, guard: null, agent: "Ada" };
  const [read, mail] = [vi.fn(), vi.fn(() => "Sent to bob@example.com")];
  const steps = [
    { before: "select_tools", step: { name: "write", run: () => mine } },
    { after: "execute", step: { name: "read", run: read } },
  ];
  const { runtime, desk } = await withSteps(steps, {
    model: scriptedModel([{ toolCalls: [{ name: "mail" }] }, "Done."]),
    tools: [tool({ name: "mail", needsApproval: true, execute: mail })],
    policies: { tools: [policy({ name: "emails", rule: rules.email(), action: "redact" })] },
  });
  const paused = await runtime.run(desk, "Mail Bob");
  const done = await runtime.resume(paused.id, { [paused.pending[0].id]: { approve: true } });

  expect(done.output).toBe("Done.");
  expect(read.mock.calls[0][0]).toMatchObject(mine);
  expect(desk.model.requests[1].messages.at(-1).content).toMatch(/^Sent to [^@]+$/);
});
