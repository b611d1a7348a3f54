import fc from "fast-check";
import { agent, openai, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { runOnce } from "../support/desk.ts";
import { mockOpenAI } from "../support/mock-openai.ts";
import { message, responding } from "../support/responses.ts";
import { collect, gate, start, textOf } from "../support/world.ts";

const outputSchema = z.object({ cents: z.int(), note: z.string().optional() });
const deskOn = (model, options = {}) => agent({ name: "desk", model, outputSchema, ...options });
const inTurn = (...replies) => scriptedModel(() => replies.shift());
const GOOD = '{"cents":5}';

test("both APIs are held to a strict schema, which stays out of the prompt", async () => {
  const text = '{"cents":5,"note":null}';
  const { baseURL, requests } = await mockOpenAI([text, responding([message(text)])]);
  for (const api of ["chat", "responses"])
    expect((await runOnce(deskOn(openai("m", { baseURL, api })))).output).toEqual({ cents: 5 });
  const format = { strict: true, schema: { required: ["cents", "note"], additionalProperties: false } };
  expect(requests[0].body).toMatchObject({ messages: [{ role: "user" }], response_format: { json_schema: format } });
  expect(requests[1].body.text.format).toMatchObject(format);
});

test.each([
  ["a record", z.object({ by: z.record(z.string(), z.int()) }), { by: { a: 1 } }, {}],
  ["a list", z.array(z.int()), [1], {}],
  ["a server with no strict mode", outputSchema, { cents: 5 }, { strictOutput: false }],
])("for %s the schema goes in the prompt", async (_, schema, value, options) => {
  const { baseURL, requests } = await mockOpenAI(`\`\`\`json\n${JSON.stringify(value)}\n\`\`\``);
  expect((await runOnce(deskOn(openai("m", { baseURL, ...options }), { outputSchema: schema }))).output).toEqual(value);
  expect(requests[0].body.messages[0].content).toContain('"integer"');
  expect(requests[0].body.response_format).toBeUndefined();
});

test("a fallback with no strict mode finds the schema in the prompt", async () => {
  const { baseURL } = await mockOpenAI({ status: 401, body: {} });
  const spare = scriptedModel([GOOD]);
  expect((await runOnce(deskOn(openai("m", { baseURL }), { fallback: [spare] }))).output).toEqual({ cents: 5 });
  expect(spare.requests[0].messages[0].content).toContain('"integer"');
});

test("a wrong answer is sent back with its fault, and readers end with the right one alone", async () => {
  const model = scriptedModel(['{"cents":"five"}', GOOD]);
  const events = await collect((await start({ agents: [deskOn(model)] })).stream("desk", "How much?"));
  expect([events.at(-1).run.output, textOf(events)]).toEqual([{ cents: 5 }, GOOD]);
  expect(model.requests[1].messages.at(-1).content).toContain("cents: Invalid input");
});

test("after its repairs a run fails, and a fork or a retry asks afresh", async () => {
  const model = inTurn("No.", "No!", "No?", GOOD);
  const runtime = await start({ agents: [deskOn(model)] });
  const failed = await runtime.run("desk", "How much?");
  expect([failed.error.code, failed.output, model.requests.length]).toEqual(["INVALID_OUTPUT", undefined, 3]);
  expect((await runtime.fork(failed.id)).output).toEqual({ cents: 5 });
  expect(model.requests[3].messages).toEqual(model.requests[0].messages);
  const retried = deskOn(inTurn("No.", "No!", "No?", GOOD), { maxRepairs: 1, retries: 1, retryDelayMs: 0 });
  expect((await runOnce(retried)).output).toEqual({ cents: 5 });
});

test("the repair of one answer is not reused for the answer that steering brings", async () => {
  const [repairing, steered] = [gate(), gate()];
  const slowRepair = () => (repairing.open() ?? steered.opened).then(() => GOOD);
  const runtime = await start({ agents: [deskOn(inTurn("Five.", slowRepair, "Six.", '{"cents":6}'))] });
  const handle = await runtime.spawn("desk", "How much?");
  await repairing.opened;
  await handle.steer("Add one.");
  steered.open();
  expect((await handle.result()).output).toEqual({ cents: 6 });
});

test("a parser model makes data of the agent's prose", async () => {
  const [model, parserModel] = [scriptedModel(["Five cents."]), scriptedModel([GOOD])];
  expect((await runOnce(deskOn(model, { parserModel, maxRepairs: 0 }))).output).toEqual({ cents: 5 });
  expect(JSON.stringify(model.requests)).not.toContain("cents");
  expect(parserModel.requests[0].messages.at(-1).content).toBe("Five cents.");
});

test.each([
  [{ cents: 5 }, { output: { cents: 5 } }],
  [{ cents: "five" }, { error: { code: "INVALID_OUTPUT" } }],
])("the result %j of a tool that stops the run is checked, and never repaired", async (result, outcome) => {
  const quote = tool({
    name: "quote",
    description: "Quote.",
    inputSchema: z.object({}),
    stopsRun: true,
    execute: () => result,
  });
  expect(await runOnce(deskOn(scriptedModel([{ toolCalls: [{ name: "quote" }] }]), { tools: [quote] }))).toMatchObject(
    outcome,
  );
});

test("a schema that JSON cannot satisfy, or a parser with no schema, is refused at definition", () => {
  expect(() => deskOn("openai/m", { outputSchema: z.object({ when: z.set(z.string()) }) })).toThrow("when is a set");
  expect(() => deskOn("openai/m", { outputSchema: undefined, parserModel: "openai/m" })).toThrow(
    "need an outputSchema",
  );
});

test("any schema's strict form accepts what a strict model writes, and that reads back as the value meant", async () => {
  // Each case is a schema, a value of it, and that value as strict mode writes it.
  const leaf = (schema, values) => values.map((value) => ({ schema, value, wire: value }));
  const { object } = fc.letrec((tie) => ({
    any: fc.oneof(
      { maxDepth: 3 },
      fc.oneof(
        leaf(z.string(), fc.string()),
        leaf(z.int(), fc.integer()),
        leaf(z.enum(["a", "b"]).nullable(), fc.constantFrom("a", null)),
      ),
      tie("object"),
      tie("any").map(({ schema, value, wire }) => ({ schema: z.array(schema), value: [value], wire: [wire] })),
      tie("object").map((each) => ({ ...each, schema: each.schema.nullable() })),
    ),
    field: fc.oneof(
      tie("any"),
      tie("any").map((each) => ({ ...each, schema: each.schema.optional() })),
      fc.constant({ schema: z.string().optional(), value: undefined, wire: null }),
      fc.constant({ schema: z.int().default(3), value: 3, wire: null }),
    ),
    object: fc.dictionary(fc.constantFrom("a", "type", "default"), tie("field")).map((fields) => {
      const each = (key) => Object.fromEntries(Object.entries(fields).map(([name, field]) => [name, field[key]]));
      return { schema: z.object(each("schema")), value: each("value"), wire: each("wire") };
    }),
  }));
  const property = fc.asyncProperty(object, async ({ schema, value, wire }) => {
    const model = scriptedModel([JSON.stringify(wire)]);
    expect((await runOnce(deskOn(model, { outputSchema: schema }))).output).toEqual(value);
    const strict = z.fromJSONSchema(model.requests[0].outputSchema);
    expect([strict.safeParse(wire).success, strict.safeParse({ ...wire, more: 1 }).success]).toEqual([true, false]);
  });
  await fc.assert(property, { seed: 3, numRuns: 60 });
});
