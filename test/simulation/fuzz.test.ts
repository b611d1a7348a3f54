// Whatever arrives from outside or from the disk gives a result or a TroupeError, and harms nothing else.
import Database from "better-sqlite3";
import { stringify } from "devalue";
import fc from "fast-check";
import { headers } from "nats";
import { agent, openai, sqliteStore, tool } from "troupe";
import { createApp } from "troupe/server";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { sharedNatsServer } from "../support/nats-server.ts";
import { plainClient, startOn } from "../support/transport.ts";
import { scratchStorePath, start } from "../support/world.ts";

const RUNS = { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns: Number(process.env.FUZZ_RUNS ?? 300) };

/** The sample with one of its parts, at any depth, replaced by some other JSON or left out. */
function mutantOf(sample) {
  const paths = [];
  const walk = (value, path) => {
    paths.push(path);
    if (typeof value === "object" && value) for (const key of Object.keys(value)) walk(value[key], [...path, key]);
  };
  walk(sample, []);
  return fc
    .tuple(fc.constantFrom(...paths), fc.option(fc.jsonValue({ maxDepth: 2 }), { nil: undefined }))
    .map(([path, other]) => {
      const root = { value: structuredClone(sample) };
      const keys = ["value", ...path];
      keys.slice(0, -1).reduce((part, key) => part[key], root)[keys.at(-1)] = other;
      return root.value ?? null;
    });
}

const call = { index: 0, id: "c", type: "function", function: { name: "pay", arguments: "{}" } };
const item = { type: "function_call", call_id: "c", name: "pay", arguments: "{}" };
const STREAMS = {
  chat: [
    { choices: [{ delta: { content: "Hi", tool_calls: [call] } }] },
    { choices: [{ delta: {}, finish_reason: "tool_calls" }], usage: { prompt_tokens: 1, completion_tokens: 1 } },
  ],
  responses: [
    { type: "response.output_text.delta", delta: "Hi" },
    { type: "response.output_item.done", output_index: 0, item },
    {
      type: "response.completed",
      response: { status: "completed", output: [item], usage: { input_tokens: 1, output_tokens: 1 } },
    },
  ],
};

test.each(["chat", "responses"] as const)(
  "a damaged %s stream gives a well-formed reply or a classified error",
  (api) =>
    fc.assert(
      fc.asyncProperty(mutantOf(STREAMS[api]), async (chunks) => {
        const body = [chunks]
          .flat()
          .map((chunk) => `data: ${JSON.stringify(chunk)}\n\n`)
          .join("");
        const fetch = async () => new Response(body, { headers: { "content-type": "text/event-stream" } });
        const reply = await openai("m", { baseURL: "http://127.0.0.1:1", api, stream: true, fetch })
          .generate(
            { messages: [], tools: [] },
            { signal: new AbortController().signal, onText: (text) => expect(text).toBeTypeOf("string") },
          )
          .catch((error) => void expect(error.code, error.stack).toMatch(/^MODEL_/));
        if (!reply) return;
        for (const text of [reply.text, ...reply.toolCalls.flatMap(Object.values)]) expect(text).toBeTypeOf("string");
        if (reply.usage) expect(Number.isFinite(reply.usage.inputTokens + reply.usage.outputTokens)).toBe(true);
      }),
      RUNS,
    ),
);

const pay = tool({ name: "pay", needsApproval: true, execute: () => "paid" });
const desk = agent({
  name: "desk",
  tools: [pay],
  model: scriptedModel(({ messages }) =>
    messages.at(-1).role === "tool" ? "Done." : { toolCalls: [{ name: "pay" }] },
  ),
});

test("a damaged HTTP body is never the server's fault", async () => {
  const runtime = await start({ agents: [desk] });
  const app = createApp(runtime, { token: "t" });
  const samples = {
    "": {
      agent: "desk",
      input: { a: 1 },
      userId: "u",
      scopes: ["s"],
      priority: 1,
      metadata: { a: 1 },
      budget: { modelCalls: 5 },
      attachments: [{ mediaType: "image/png", data: "AAAA" }],
      wait: true,
    },
    resume: { answers: { "1.1:approval": { approve: true, args: {} } } },
    fork: { at: 4, steer: "Hi", repeatEffects: false },
  };
  const request = fc.oneof(
    ...Object.entries(samples).map(([action, sample]) => fc.tuple(fc.constant(action), mutantOf(sample))),
  );
  await fc.assert(
    fc.asyncProperty(request, async ([action, body]) => {
      const path = action ? `/v1/runs/${(await runtime.run(desk, "Go")).id}/${action}` : "/v1/runs";
      const response = await app.request(path, {
        method: "POST",
        body: JSON.stringify(body),
        headers: { authorization: "Bearer t" },
      });
      expect(response.status, await response.text()).toBeLessThan(500);
    }),
    RUNS,
  );
});

const newPlace = sharedNatsServer();

test("a damaged NATS request gets a reply, and the service goes on", async () => {
  const place = newPlace();
  const runtime = await startOn(place, [desk], { pollMs: 10 });
  const { connection, ask } = await plainClient(place);
  const parent = { id: "p", key: "k", root: "p", path: ["shop"] };
  const run = {
    input: { a: 1 },
    userId: "u",
    deadline: "2999-01-01T00:00:00Z",
    metadata: { a: 1 },
    budget: { modelCalls: 5 },
    attachments: [{ mediaType: "image/png", data: "AAAA" }],
    stream: false,
  };
  const conversation = [
    { role: "user", content: [{ type: "text", text: "Hi" }] },
    { role: "assistant", content: "", toolCalls: [{ id: "c", name: "pay", arguments: "{}" }] },
    { role: "tool", toolCallId: "c", name: "pay", content: "paid" },
  ];
  // "ID" stands for a paused run of the request's own.
  const samples = {
    run: { ...run, sessionId: "s", parent },
    handoff: { ...run, conversation },
    wait: { id: "ID" },
    get: { id: "ID" },
    resume: { id: "ID", answers: { "1.1:approval": { approve: true, args: {} } }, by: "u" },
    cancel: { id: "ID", gently: true },
    steer: { id: "ID", text: "Hi", key: "k" },
    fork: { origin: "ID", at: 4, steer: "Hi", repeatEffects: false },
    events: { id: "ID", after: 1 },
  };
  const request = fc.oneof(
    ...Object.entries(samples).map(([operation, sample]) =>
      fc.tuple(
        fc.constant(operation),
        fc.oneof(
          { weight: 6, arbitrary: fc.tuple(fc.constant("json"), mutantOf(sample)) },
          { weight: 3, arbitrary: fc.tuple(fc.constant("rich"), mutantOf(JSON.parse(stringify(sample)))) },
          { weight: 1, arbitrary: fc.tuple(fc.constantFrom("json", "rich"), fc.uint8Array()) },
        ),
      ),
    ),
  );

  await fc.assert(
    fc.asyncProperty(request, async ([operation, [format, body]]) => {
      const { id } = await runtime.run(desk, "Go");
      const marks = headers();
      if (format === "rich") marks.set("Troupe-Format", format);
      const data = body instanceof Uint8Array ? body : JSON.stringify(body).replace('"ID"', `"${id}"`);
      const subject = `troupe.${place.namespace}.agents.desk.${operation}`;
      const reply = (await connection.request(subject, data, { headers: marks, timeout: 5000 })).string();
      expect(reply).toMatch(/"(id|error)":/);
      // These are the codes of faults that nobody foresaw.
      expect(reply).not.toMatch(/"(TRANSPORT_FAILED|STEP_FAILED|STORE_FAILED)"/);
    }),
    RUNS,
  );
  expect((await ask("desk.run", { input: "Go" })).status).toBe("PAUSED");
});

test("a damaged plan fails its own run by name, or is carried out", async () => {
  const first = { name: "a", instructions: "x", tools: ["pay"], weight: 5, dependencies: [] };
  const plan = {
    goal: "g",
    tasks: [first, { ...first, name: "b", dependencies: [{ task: "a", kind: "MUST_BEFORE" }] }],
  };
  await fc.assert(
    fc.asyncProperty(mutantOf(plan), async (damaged) => {
      const planner = agent({
        name: "planner",
        tools: [pay],
        model: scriptedModel(() => "Done."),
        plan: { model: scriptedModel(() => JSON.stringify(damaged)) },
      });
      const run = await (await start({ agents: [planner] })).run(planner, "Go");
      expect(run.error?.code ?? run.status, run.error?.message).toMatch(/^(INVALID_PLAN|SUCCEEDED)$/);
    }),
    RUNS,
  );
});

test("a damaged journal gives a run or an error with a code, and stops no other run", async () => {
  const path = scratchStorePath();
  const runtime = await start({ agents: [desk], store: sqliteStore(path) });
  const db = new Database(path);
  db.pragma("synchronous = OFF");
  const rowOf = db.prepare("SELECT head, entries FROM runs JOIN commits ON run = key WHERE id = ?");
  const stored = JSON.parse(rowOf.get((await runtime.run(desk, "Go")).id).entries);
  // Which entries bear a time depends on the clock, and a seed must always give the same damage.
  const sample = stored.map((entry) => (entry.type ? { at: stored[0].at, ...entry } : entry));
  const hasCode = (error) =>
    void expect([error.name, typeof error.code], error.stack).toEqual(["TroupeError", "string"]);

  await fc.assert(
    fc.asyncProperty(mutantOf(sample), async (entries) => {
      const { id, pending } = await runtime.run(desk, "Go");
      db.prepare("UPDATE commits SET entries = ? WHERE head = ?").run(JSON.stringify(entries), rowOf.get(id).head);
      await runtime.list({ limit: 2 });
      // Damage can leave a well-formed journal that lacks its pause, and such a run never settles by itself.
      const isPaused = await runtime.get(id).then(({ status }) => status === "PAUSED", hasCode);
      await runtime.resume(id, { [pending[0].id]: { approve: true } }, { wait: isPaused }).catch(hasCode);
      await runtime.cancel(id).catch(hasCode);
    }),
    RUNS,
  );
  db.close();
  expect((await runtime.run(desk, "Go", { onPending: () => ({ approve: true }) })).output).toBe("Done.");
});
