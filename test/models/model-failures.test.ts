import fc from "fast-check";
import { agent, openai, TroupeError, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test, vi } from "vitest";
import { chunk, mockOpenAI } from "../support/mock-openai.ts";
import { collect, gate, recordingLogger, start, textOf } from "../support/world.ts";

const failure = (status, error = {}, headers = {}) => ({
  status,
  headers,
  body: { error: { message: "No.", ...error } },
});
const named = (id, script) => ({ ...scriptedModel(script), id });
const failing = (id, code, options?) => named(id, () => new TroupeError(code, `${id} failed.`, options));
const ofType = (events, type) => events.filter((event) => event.type === type);

async function deskWith(options, settings = {}) {
  const desk = agent({ name: "desk", ...options });
  const runtime = await start({ agents: [desk], modelRetryDelayMs: 1, ...settings });
  const stream = async () => {
    const events = await collect(runtime.stream(desk, "Hi"));
    return { events, run: events.at(-1).run };
  };
  return { runtime, stream };
}

async function deskOn(replies, options = {}, settings = {}) {
  const { baseURL, requests } = await mockOpenAI(replies);
  return { requests, ...(await deskWith({ model: openai("m", { baseURL }), ...options }, settings)) };
}

test.each([
  ["as the whole body", { body: { error: { code: 500, message: "Upstream fell over" } } }],
  ["mid-stream", { chunks: [chunk({ content: "Half " }), { error: { code: 500, message: "Upstream fell over" } }] }],
])("an error inside a 200, %s, is retried and is never an answer", async (_, reply) => {
  const { events, run } = await (await deskOn([reply, "Whole."])).stream();
  expect([run.output, textOf(events)]).toEqual(["Whole.", "Whole."]);

  const down = await deskOn(reply);
  const failed = (await down.stream()).run;
  expect(failed.error).toEqual({ code: "MODEL_UNAVAILABLE", message: expect.stringMatching(/fell over.*4 times/) });
  expect([failed.output, down.requests.length]).toEqual([undefined, 4]);
});

test("a 500 after a charge repeats the request and not the charge", async () => {
  const execute = vi.fn(() => "paid");
  const logger = recordingLogger();
  const replies = [{ toolCalls: [{ name: "charge" }] }, failure(500), "Charged."];
  const { runtime, requests } = await deskOn(replies, { tools: [tool({ name: "charge", execute })] }, { logger });
  const run = await runtime.run("desk", "Charge me");

  expect(run).toMatchObject({ output: "Charged.", usage: { modelCalls: 2 } });
  expect(execute).toHaveBeenCalledOnce();
  expect(requests[2].body).toEqual(requests[1].body);
  expect(ofType(await collect(runtime.events(run.id)), "model.retried")).toMatchObject([
    { model: "openai/m", attempt: 1, error: { code: "MODEL_UNAVAILABLE" } },
  ]);
  expect(logger.lines.filter(({ level }) => level === "warn")).toMatchObject([{ runId: run.id, attempt: 1 }]);
});

test.each(["reset", "close"])("half a sentence that ends in a %s is taken back before the retry", async (end) => {
  const { stream } = await deskOn([{ chunks: [chunk({ content: "It has " })], end }, "It has shipped."]);
  const { events, run } = await stream();
  expect(ofType(events, "text.reset")).toHaveLength(1);
  expect([run.output, textOf(events)]).toEqual(["It has shipped.", "It has shipped."]);
});

test.each([
  ["MODEL_QUOTA", failure(429, { code: "insufficient_quota" })],
  ["MODEL_AUTH", failure(403)],
  ["MODEL_CONTEXT_OVERFLOW", failure(400, { code: "context_length_exceeded" })],
])("%s is not retried, and keeps its code", async (code, reply) => {
  const { stream, requests } = await deskOn(reply, { fallback: { rateLimit: [scriptedModel(["No"])] } });
  expect([(await stream()).run.error.code, requests.length]).toEqual([code, 1]);
});

test("Retry-After is followed up to the cap, and a cancel ends the wait", async () => {
  const replies = [failure(429, {}, { "retry-after-ms": "20" }), failure(429, {}, { "retry-after": "86400" })];
  const { runtime, requests } = await deskOn(replies);
  const delays = [];
  for await (const event of runtime.stream("desk", "Hi", { id: "r" })) {
    if (event.type === "model.retried" && delays.push(event.delayMs) === 2) await runtime.cancel("r");
  }
  expect(delays).toEqual([expect.toSatisfy((ms) => ms >= 20 && ms <= 22), 60_000]);
  expect([(await runtime.get("r")).status, requests.length]).toEqual(["CANCELLED", 2]);
});

test("a model that hangs and ignores its signal is left behind, with what it says later", async () => {
  const calls = [];
  const model = {
    id: "mine",
    generate(_, context) {
      if (calls.push(context) === 1) return new Promise(() => {});
      calls[0].onText("Late. ");
      return { text: "Here.", toolCalls: [], finishReason: "stop" };
    },
  };
  const { stream } = await deskWith({ model }, { models: { mine: { timeoutMs: 20, maxConcurrent: 1 } } });
  const { events } = await stream();
  expect(ofType(events, "model.retried")).toMatchObject([{ error: { code: "MODEL_TIMEOUT" } }]);
  expect(ofType(events, "text.delta")).toMatchObject([{ text: "Here." }]);
  expect(calls.map(({ signal }) => signal.aborted)).toEqual([true, false]);
});

test.each([
  ["MODEL_RATE_LIMIT", "spare"],
  ["MODEL_CONTEXT_OVERFLOW", "large"],
  ["MODEL_AUTH", "any"],
  ["MODEL_REFUSED", undefined],
])("after %s the request goes to %s", async (code, output) => {
  const chain = (id) => [failing("broke", "MODEL_QUOTA"), named(id, [id])].slice(id === "any" ? 0 : 1);
  const fallback = { rateLimit: chain("spare"), contextOverflow: chain("large"), other: chain("any") };
  const { events, run } = await (await deskWith({ model: failing("first", code), fallback })).stream();
  expect([run.output, ofType(events, "model.switched").at(-1)?.to]).toEqual([output, output]);
});

test("a long Retry-After goes straight to the fallback, and a spent chain names each failure", async () => {
  const model = failing("first", "MODEL_RATE_LIMIT", { retryAfterMs: 3_600_000 });
  const { run } = await (await deskWith({ model, fallback: [model, failing("second", "MODEL_AUTH")] })).stream();
  expect(run.error).toEqual({
    code: "MODEL_AUTH",
    message: 'second failed. Before it, "first" failed with MODEL_RATE_LIMIT.',
  });
  expect(model.requests).toHaveLength(1);
});

test("a run that waits for the rate limit sends nothing, and can be cancelled", async () => {
  const model = scriptedModel(["Hi."]);
  const { runtime } = await deskWith({ model }, { models: { scripted: { requestsPerMinute: 0.1 } } });
  await runtime.run("desk", "first");
  expect((await runtime.run("desk", "second", { timeoutMs: 30 })).error.code).toBe("RUN_TIMEOUT");
  expect((await (await runtime.spawn("desk", "third")).cancel()).status).toBe("CANCELLED");
  expect(model.requests).toHaveLength(1);
});

test("whatever fails or is cancelled, a model's limit is kept and no turn is lost", async () => {
  const fates = fc.array(fc.constantFrom("answers", "fails once", "is cancelled"), { minLength: 1, maxLength: 12 });
  const property = fc.asyncProperty(fc.integer({ min: 1, max: 3 }), fates, async (maxConcurrent, fates) => {
    const open = new Set();
    const seen = new Set();
    let most = 0;
    const model = scriptedModel(async ({ messages }, { signal }) => {
      const index = Number(messages.at(-1).content);
      open.add(signal);
      most = Math.max(most, [...open].filter(({ aborted }) => !aborted).length);
      await (fates[index] === "is cancelled" ? gate().opened : new Promise(setImmediate));
      open.delete(signal);
      const isFirst = !seen.has(index) && seen.add(index);
      return fates[index] === "fails once" && isFirst ? new TroupeError("MODEL_UNAVAILABLE", "Down.") : "Done.";
    });
    const { runtime } = await deskWith({ model }, { models: { scripted: { maxConcurrent, requestsPerMinute: 1e5 } } });
    const handles = await Promise.all(fates.map((_, index) => runtime.spawn("desk", String(index))));
    const runs = await Promise.all(
      handles.map((run, i) => (fates[i] === "is cancelled" ? run.cancel() : run.result())),
    );
    expect(runs.map(({ status }) => status)).toEqual(
      fates.map((f) => (f === "is cancelled" ? "CANCELLED" : "SUCCEEDED")),
    );
    expect((await runtime.run("desk", "99")).output).toBe("Done.");
    expect(most).toBeLessThanOrEqual(maxConcurrent);
  });
  await fc.assert(property, { seed: 3, numRuns: 30 });
});
