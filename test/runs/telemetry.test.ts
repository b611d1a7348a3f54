import { setTimeout as sleep } from "node:timers/promises";
import { metrics, trace } from "@opentelemetry/api";
import { InMemoryMetricExporter, MeterProvider, PeriodicExportingMetricReader } from "@opentelemetry/sdk-metrics";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { connect, headers } from "nats";
import { agent, graph, policy, rules, sqliteStore, tool, workflow } from "troupe";
import { natsStore } from "troupe/nats";
import { serve } from "troupe/server";
import { scriptedModel } from "troupe/testing";
import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { project } from "../support/cli.ts";
import { sharedNatsServer } from "../support/nats-server.ts";
import { approve, asking, billing, remote, startOn } from "../support/transport.ts";
import { scratchStorePath, start } from "../support/world.ts";

const exporter = new InMemorySpanExporter();
const faulty = { onStart: vi.fn(), onEnd() {}, async forceFlush() {}, async shutdown() {} };
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter), faulty] }).register();
const tracer = trace.getTracer("test");
beforeEach(() => {
  exporter.reset();
  faulty.onStart.mockReset();
});

const newPlace = sharedNatsServer();
const TRACE = "0af7651916cd43dd8448eb211c80319c";
const traceparent = `00-${TRACE}-b7ad6b7169203331-01`;
const spans = () => exporter.getFinishedSpans();
const named = (name) => spans().filter((span) => span.name === name);
const traces = () => [...new Set(spans().map((span) => span.spanContext().traceId))];
const ms = ([seconds, nanos]) => seconds * 1000 + nanos / 1e6;
function ancestry(span) {
  const parent = spans().find((other) => other.spanContext().spanId === span.parentSpanContext?.spanId);
  return parent ? [...ancestry(parent), span.name] : [span.name];
}

test("a run's steps, model calls and tools go under the caller's span, at the times when they happened", async () => {
  const execute = () => tracer.startActiveSpan("query", (span) => sleep(5).then(() => span.end()));
  const { agent: payer } = billing({ execute, effect: "read" });
  const runtime = await start({ agents: [payer] });
  await tracer.startActiveSpan("request", (span) =>
    runtime.run(payer, "Go", { tenantId: "acme" }).then(() => span.end()),
  );

  const way = ["request", "invoke_agent billing", "step execute"];
  expect(ancestry(named("query")[0])).toEqual([...way, "execute_tool pay", "query"]);
  const [first, second] = spans().filter(({ name }) => name.startsWith("chat "));
  expect(ancestry(first).slice(0, -1)).toEqual(way);
  expect(first.attributes).toMatchObject({ "gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 10 });
  const [[run], [step], [call]] = [way[1], way[2], "execute_tool pay"].map(named);
  expect(run.attributes["troupe.tenant.id"]).toBe("acme");
  const ends = [call, second, step, run].map(({ endTime }) => endTime);
  const times = [run.startTime, step.startTime, first.endTime, call.startTime, ...ends].map(ms);
  expect(times).toEqual(times.toSorted((a, b) => a - b));
});

test("every span has a GenAI attribute, so an exporter that keeps only those still has the whole tree", async () => {
  const model = { ...scriptedModel(["Done."]), id: "gemini/flash" };
  const flow = graph({ name: "flow", tasks: { write: { agent: agent({ name: "writer", model }) } } });
  await (await start({ agents: [flow] })).run(flow, "Go");
  expect(ancestry(named("chat flash")[0])).toContain("task write");
  expect(spans().filter(({ attributes }) => !attributes["gen_ai.agent.name"])).toEqual([]);
  expect(named("chat flash")[0].attributes["gen_ai.provider.name"]).toBe("gcp.gemini");
});

test("runs that share a worker keep their tools' spans in their own traces", async () => {
  const { agent: payer } = billing({ execute: () => tracer.startSpan("query").end() });
  const runtime = await start({ agents: [payer], workers: 1 });
  const ask = (name) => tracer.startActiveSpan(name, (span) => runtime.run(payer, "Go").then(() => span.end()));
  await Promise.all(["a", "b", "c"].map(ask));
  expect(named("query").map((span) => ancestry(span)[0])).toEqual(["a", "b", "c"]);
});

test("a sub-agent that is approved in another runtime stays in the trace, and finished work is not told again", async () => {
  const path = scratchStorePath();
  const desk = asking(billing({ needsApproval: true }).agent);
  const before = await start({ agents: [desk], store: sqliteStore(path) });
  const paused = await before.run(desk, "Go");
  await before.close();
  await (await start({ agents: [desk], store: sqliteStore(path) })).resume(paused.id, approve(paused));

  expect(traces()).toHaveLength(1);
  const statuses = named("invoke_agent desk").map(({ attributes }) => attributes["troupe.run.status"]);
  expect(statuses).toEqual(["PAUSED", "SUCCEEDED"]);
  expect(spans().filter(({ name }) => name.startsWith("chat "))).toHaveLength(4);
  expect(named("execute_tool pay").map((span) => ancestry(span).join(" > "))).toEqual([
    "submit desk > invoke_agent desk > step execute > execute_tool billing > invoke_agent billing > step execute > execute_tool pay",
  ]);
});

test("a fork has its own trace, without the work that it inherits", async () => {
  const { agent: payer } = billing();
  const runtime = await start({ agents: [payer] });
  await runtime.fork((await runtime.run(payer, "Go")).id);
  expect(traces()).toHaveLength(2);
  expect(named("execute_tool pay")).toHaveLength(1);
});

test("a graph's tasks hold their own spans and agents, and a failure shows its code alone", async () => {
  const load = { execute: () => tracer.startSpan("query").end() };
  const fail = { after: ["load", "bill"], execute: () => Promise.reject(new Error("SECRET")) };
  const flow = graph({ name: "flow", tasks: { load, bill: { agent: billing().agent, input: () => "Go" }, fail } });
  await (await start({ agents: [flow] })).run(flow, "Go");
  expect(ancestry(named("query")[0]).at(-2)).toBe("task load");
  expect(ancestry(named("invoke_agent billing")[0]).at(-2)).toBe("task bill");
  expect(named("task fail")[0].status.code).toBe(2);
  expect(named("invoke_agent flow")[0].status).toEqual({ code: 2, message: "TASK_FAILED" });
});

test("the trace crosses the NATS transport, from a parent and from a header", async () => {
  const place = newPlace();
  await startOn(place, [billing().agent]);
  const desk = asking(remote("billing"));
  await (await startOn(place, [desk])).run(desk, "Go");
  expect(ancestry(named("invoke_agent billing")[0]).at(-2)).toBe("execute_tool billing");

  exporter.reset();
  const connection = await connect({ servers: place.servers });
  onTestFinished(() => connection.close());
  const options = { headers: headers(), timeout: 10_000 };
  options.headers.set("traceparent", traceparent);
  await connection.request(`troupe.${place.namespace}.agents.billing.run`, '{"input":"Go"}', options);
  expect(traces()).toEqual([TRACE]);
});

test("a worker on a NATS store goes on with the caller's trace", async () => {
  const place = newPlace();
  const { agent: payer } = billing();
  await start({ agents: [payer], store: natsStore(place) });
  const caller = await start({ agents: [payer], store: natsStore(place), workers: 0 });
  await caller.run(payer, "Go");
  await vi.waitFor(() =>
    expect(named("invoke_agent billing").map(ancestry)).toEqual([["submit billing", "invoke_agent billing"]]),
  );
});

test("an HTTP request's traceparent is taken, and a malformed one is ignored", async () => {
  const server = await serve(await start({ agents: [billing().agent] }));
  onTestFinished(server.close);
  for (const header of [traceparent, "nonsense"]) {
    const headers = { authorization: `Bearer ${server.token}`, traceparent: header };
    await fetch(`${server.url}/v1/runs`, { method: "POST", headers, body: '{"agent":"billing","input":"Go"}' });
  }
  expect(named("invoke_agent billing").map((span) => span.spanContext().traceId === TRACE)).toEqual([true, false]);
});

test.each([
  [false, []],
  [true, ["SECRET_ANSWER", "SECRET_ARGS", "SECRET_RESULT"]],
])("with traceContent %s, spans hold %j", async (traceContent, expected) => {
  const find = tool({ name: "find", inputSchema: z.object({ q: z.string() }), execute: () => "SECRET_RESULT" });
  const toolCalls = [{ name: "find", args: { q: "SECRET_ARGS" } }];
  const model = scriptedModel([{ text: "SECRET_DRAFT", toolCalls }, "SECRET_ANSWER"]);
  const desk = agent({ name: "desk", instructions: "SECRET_PROMPT", model, tools: [find] });
  await (await start({ agents: [desk], traceContent })).run(desk, "SECRET_INPUT");
  const all = JSON.stringify(spans().map(({ name, attributes, events, status }) => [name, attributes, events, status]));
  expect((all.match(/SECRET_[A-Z]+/g) ?? []).sort()).toEqual(expected);
});

test("content in spans has been through the policies", async () => {
  const email = [policy({ name: "email", rule: rules.email(), action: "redact" })];
  const find = tool({ name: "find", execute: () => "Found jo@example.org" });
  const model = scriptedModel([{ toolCalls: [{ name: "find" }] }, "Write to jo@example.org"]);
  const helper = agent({ name: "helper", model, tools: [find] });
  const desk = asking(helper, { policies: { output: email } });
  await (await start({ agents: [desk], traceContent: true })).run(desk, "Go");
  const told = ["invoke_agent desk", "execute_tool helper", "invoke_agent helper"].flatMap(named);
  expect(told).toHaveLength(3);
  expect(told[0].attributes["gen_ai.output.messages"]).toContain("Write to");
  expect(JSON.stringify(told.map(({ attributes }) => attributes))).not.toContain("jo@example.org");
});

test("metrics count the queue, latency and tokens", async () => {
  const reader = new PeriodicExportingMetricReader({ exporter: new InMemoryMetricExporter(1) });
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  onTestFinished(() => reader.shutdown().then(() => metrics.disable()));
  const { agent: payer } = billing({ needsApproval: true });
  const runtime = await start({ agents: [payer], workers: 3 });
  const paused = await runtime.run(payer, "Go");
  await runtime.resume(paused.id, approve(paused));

  const [scope] = (await reader.collect()).resourceMetrics.scopeMetrics;
  const values = scope.metrics.map(({ descriptor, dataPoints }) => [descriptor.name, dataPoints.map((p) => p.value)]);
  expect(Object.fromEntries(values)).toMatchObject({
    "troupe.runs": [1, 1],
    "troupe.queue.size": [0],
    "troupe.workers.slots": [3],
    "troupe.queue.wait": [{ count: 2 }],
    "troupe.tool.duration": [{ count: 1 }],
    "gen_ai.client.operation.duration": [{ count: 2 }],
    "gen_ai.client.token.usage": [{ sum: 20 }, { sum: 10 }],
  });
});

test("being traced does not make a model stream, and a span processor that throws harms no run", async () => {
  const generate = vi.fn(async () => ({ text: "Hi.", toolCalls: [], finishReason: "stop" }));
  const desk = agent({ name: "desk", model: { id: "own/model", generate } });
  const runtime = await start({ agents: [desk] });
  await runtime.run(desk, "Go");
  expect(named("chat model")).toHaveLength(1);
  expect(generate.mock.calls[0][0].stream).toBe(false);

  faulty.onStart.mockImplementation(() => AbortSignal.abort().throwIfAborted());
  expect(await runtime.run(desk, "Go")).toMatchObject({ status: "SUCCEEDED" });
});

test("telemetry can be switched off", async () => {
  await (await start({ agents: [billing().agent], telemetry: false })).run("billing", "Go");
  expect(spans()).toEqual([]);
});

test("without an SDK, OpenTelemetry is not loaded", async () => {
  const script = `import { createRequire } from "node:module";
    import { agent, createRuntime, memoryStore } from "troupe";
    import { scriptedModel } from "troupe/testing";
    const runtime = await createRuntime({ agents: [agent({ name: "a", model: scriptedModel(["Hi."]) })], store: memoryStore() });
    const { output } = await runtime.run("a", "Go");
    console.log(output, Object.keys(createRequire(import.meta.url).cache).filter((path) => path.includes("@opentelemetry")));`;
  const { stdout } = await project({ "main.mjs": script }).shell(`"${process.execPath}" main.mjs`);
  expect(stdout).toBe("Hi. []\n");
});

test("a workflow's steps are in one trace, once each, through a pause", async () => {
  const query = (name) => () => tracer.startActiveSpan(name, (span) => span.end());
  const order = workflow({
    name: "order",
    async run(_, context) {
      await context.step("invoice", query("first"));
      await context.sleep("nap", 5);
      await context.step("ship", query("second"));
    },
  });
  const runtime = await start({ agents: [order] });
  await runtime.wait((await runtime.run(order, {})).id, { until: "ended" });
  expect(traces()).toHaveLength(1);
  const parentsOf = (name) => named(name).map((span) => ancestry(span).at(-2));
  expect([parentsOf("first"), parentsOf("second")]).toEqual([["task invoice"], ["task ship"]]);
});
