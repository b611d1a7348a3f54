import fc from "fast-check";
import { agent, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { resultsSeenBy } from "../support/calls.ts";
import { connect, deskWith, httpBank } from "../support/mcp.ts";
import { start } from "../support/world.ts";

const taking = (inputSchema) => tool({ name: "take", inputSchema, execute: () => "ok" });

/** What `execute` gets for these arguments, or else what the model is told. */
async function received(inputSchema, args) {
  const got: unknown[] = [];
  const take = tool({ name: "take", inputSchema, execute: (value) => void got.push(value) });
  const call = typeof args === "string" ? { arguments: args } : { args };
  const model = scriptedModel([{ toolCalls: [{ name: "take", ...call }] }, "Done."]);
  const desk = agent({ name: "desk", model, tools: [take] });
  await (await start({ agents: [desk] })).run(desk, "Go");
  return got[0] ?? resultsSeenBy(model)[0];
}

const DAY = "2027-03-01T10:00:00.000Z";
const day = new Date(DAY);
const basket = z.discriminatedUnion("action", [
  z.strictObject({ action: z.literal("add"), item: z.string(), note: z.string().optional(), by: z.date().optional() }),
  z.strictObject({ action: z.literal("clear"), note: z.string().nullable() }),
]);
const folder = z.object({
  at: z.date().optional(),
  get inside() {
    return z.array(folder).optional();
  },
});
const chain = z.lazy(() => z.object({ id: z.bigint(), next: chain.optional() }));

describe("dates and big integers", () => {
  test.each([
    [z.date(), DAY, day],
    [z.date().min(new Date(0)).describe("When"), "2027-03-01T12:00:00+02:00", day],
    [z.date().nullable(), "2027-03-01", new Date("2027-03-01")],
    [z.date().default(day), undefined, day],
    [z.date().transform((date) => date.getTime()), DAY, day.getTime()],
    [z.preprocess((text) => new Date(text.trim()), z.date()), ` ${DAY}`, day],
    [z.union([z.literal("now"), z.date()]), DAY, day],
    [z.record(z.string(), z.tuple([z.date(), z.string()])), { a: [DAY, DAY] }, { a: [day, DAY] }],
    [folder, { inside: [{ at: DAY, inside: null }] }, { inside: [{ at: day }] }],
    [chain, { id: 1, next: { id: "1234567890123456789" } }, { id: 1n, next: { id: 1234567890123456789n } }],
    [z.bigint().positive().default(5n), undefined, 5n],
  ])("field %# gets its own type", async (field, value, expected) => {
    expect(await received(z.object({ field }), { field: value })).toEqual({ field: expected });
  });

  test.each(["2027-02-30", "tomorrow", "2027-03-01T10:00:00", 7])("%s is no date", async (at) => {
    expect(await received(z.object({ at: z.date() }), { at })).toMatch(/Invalid arguments.*at: .*ISO/);
  });

  test("a schema's refinements and fresh defaults stand", async () => {
    let made = 0;
    const { check } = taking(z.object({ at: z.date().default(() => new Date(++made)) }).refine(({ at }) => at < day));
    expect(check({}).value).not.toEqual(check({}).value);
    expect(check({ at: DAY }).issues).toHaveLength(1);
  });

  test("no call runs on a rounded integer", async () => {
    const schema = z.object({ id: z.coerce.bigint(), note: z.string().optional() });
    const ids = fc.sample(fc.bigInt({ min: 2n ** 53n, max: 2n ** 64n }), { seed: 1, numRuns: 5 });
    for (const id of [...ids, 1234567890123456800n, -9007199254740993n]) {
      expect(await received(schema, `{"id":${id}}`)).toMatch(/not been run.*Write it as a string/);
      expect(await received(schema, `{"id":"${id}","note":"\\" ${id}"}`)).toMatchObject({ id });
    }
    const sizes = '{"all":[0.12345678901234567,6.02e23,1000000000000000000,9007199254740991]}';
    expect(await received(z.object({ all: z.array(z.number()) }), sizes)).toEqual(JSON.parse(sizes));
  });
});

describe("null", () => {
  test("is absent at any depth, unless the field is nullable", async () => {
    const line = z.object({ count: z.coerce.number().default(1), note: z.string().nullish(), any: z.any() });
    const schema = z.object({ to: z.string().optional(), lines: z.array(line), byId: z.record(z.string(), line) });
    const [sent, read] = [null, 1].map((count) => ({ count, note: null, any: null }));
    expect(await received(schema, { to: null, lines: [sent], byId: { constructor: sent } })).toStrictEqual({
      lines: [read],
      byId: expect.objectContaining({ constructor: read }),
    });
    expect(await received(z.object({ to: z.string() }), { to: null })).toMatch(/to: .*received null/);
  });

  test("is read by the member of a union that the call is of", async () => {
    const add = { action: "add", item: "tea" };
    expect(await received(basket, { ...add, note: null, by: DAY })).toStrictEqual({ ...add, by: day });
    const clear = { action: "clear", note: null };
    expect(await received(basket, { ...clear, item: null })).toStrictEqual(clear);
  });

  test("and dates reach a sub-agent, and come back in its answer", async () => {
    const booking = z.object({ at: z.date(), note: z.string().optional() });
    const json = { at: DAY, note: null };
    const model = scriptedModel([JSON.stringify(json)]);
    const booker = agent({ name: "booker", model, inputSchema: booking, outputSchema: booking });
    const asker = scriptedModel([{ toolCalls: [{ name: "booker", args: json }] }, "Done."]);
    const desk = agent({ name: "desk", model: asker, agents: [booker] });
    const runtime = await start({ agents: [desk] });
    const { children } = await runtime.run(desk, "Book");
    expect((await runtime.get(children[0].id)).output).toStrictEqual({ at: day });
  });
});

describe("what the model is shown", () => {
  test("a union is one object, which says what goes together", async () => {
    expect(taking(basket).spec.inputSchema).toMatchObject({
      type: "object",
      properties: { action: { enum: ["add", "clear"] }, item: { type: "string" } },
      required: ["action"],
      description: expect.stringContaining('{ action: "add", item, note (optional), by (optional) }'),
    });
    expect(await received(basket, { action: "add" })).toMatch(/Invalid arguments.*item/);
  });

  test.each([
    [basket, "action"],
    [z.object({ a: z.string() }).and(basket), "a"],
    [z.union([z.object({ a: z.string() }).meta({ id: "A" }), z.object({ b: z.string() })]), "a"],
    [z.object({ a: z.string() }).meta({ id: "Named" }), "a"],
    [chain, "id"],
  ])("root %# has its fields, and no keyword that providers refuse there", (schema, field) => {
    const { type, properties, ...rest } = taking(schema).spec.inputSchema;
    expect([type, field in properties]).toEqual(["object", true]);
    expect(Object.keys(rest).join()).not.toMatch(/anyOf|oneOf|allOf|\$ref/);
  });

  test("a tuple has items, and a pattern no Unicode properties", () => {
    const schema = z.object({ at: z.tuple([z.number(), z.number()]), name: z.string().regex(/^\p{L}+$/u) });
    const { at, name } = taking(schema).spec.inputSchema.properties;
    expect([at.items, name]).toEqual([{ type: "number" }, { type: "string" }]);
  });
});

test("an MCP server's schemas are read in its own dialect", async () => {
  const cases = [
    // The field's schema, a value that its server takes, and one that it does not.
    [{ type: "string", pattern: "(?i)^[a-z\\_]+\\Z" }, "A_b", 7],
    [{ type: "string", pattern: "^\\w[\\w-]*$" }, "Éric-José", "a b"],
    [{ type: "string", format: "date-time" }, "2027-03-01 10:00", 7],
    [{ type: "string", enum: ["a"], nullable: true }, null, "b"],
    [{ type: "number", minimum: 0, exclusiveMinimum: true }, 0.5, 0],
    [{ type: "object", properties: null, required: null, additionalProperties: false }, {}, 7],
    [{ type: "object", properties: { format: { type: "string", required: true } } }, { format: "a" }, { format: 7 }],
    [{ type: "array", items: [{ type: "string" }, { type: "any" }] }, ["a", 1], [1]],
    [{ type: "object", patternProperties: { "^x\\-": {} }, additionalProperties: false }, { "x-a": 1 }, 7],
  ];
  const tools = cases.map(([value], n) => ({
    name: `t${n}`,
    inputSchema: { properties: { value }, required: ["value"] },
  }));
  const pair = { type: "array", items: [{ type: "string" }, { type: "number" }], additionalItems: false };
  const $schema = "http://json-schema.org/draft-07/schema#";
  tools.push({ name: `t${cases.length}`, inputSchema: { $schema, properties: { value: pair } } });
  cases.push([pair, ["a", 1], ["a", 1, 2]]);
  const $defs = { Text: { type: "string" } };
  const reply = { name: "reply", inputSchema: { $defs, properties: { content: {}, _meta: { $ref: "#/$defs/Text" } } } };
  const bank = await httpBank({ tools: [...tools, reply] });
  const { call } = await deskWith(await connect(bank.options));
  for (const [n, [, good, bad]] of cases.entries()) {
    expect(await call(`bank_t${n}`, { value: good })).toBe(`ran t${n}`);
    expect(await call(`bank_t${n}`, { value: bad })).toMatch(/Invalid arguments.*value/);
  }
  expect(await call("bank_reply", { content: [{ type: "text", text: "hi" }], _meta: null })).toBe("hi");
});
