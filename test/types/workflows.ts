import {
  type Agent,
  type Approval,
  agent,
  graph,
  type Reconciled,
  type Runtime,
  type Workflow,
  workflow,
} from "troupe";
import { expectTypeOf } from "vitest";
import { z } from "zod";

declare const runtime: Runtime;
declare const writer: Agent<string, string>;
declare const reconcile: () => Reconciled;

const order = workflow({
  name: "order",
  inputSchema: z.object({ id: z.string() }),
  async run({ id }, context) {
    expectTypeOf(id).toEqualTypeOf<string>();
    expectTypeOf(await context.step("invoice", async () => new Date(), { reconcile })).toEqualTypeOf<Date>();
    expectTypeOf(await context.approve("ship", { id })).toEqualTypeOf<Approval>();
    const schema = z.object({ cents: z.number() });
    expectTypeOf(await context.receive("paid", { schema, timeoutMs: 1 })).toEqualTypeOf<
      { data: { cents: number } } | undefined
    >();
    const letter = await context.run(writer, id);
    if (letter.status === "SUCCEEDED") expectTypeOf(letter.output).toEqualTypeOf<string>();
    // @ts-expect-error The writer takes text.
    await context.spawn(writer, 7);
    return (await context.receive("paid", { schema })).data.cents;
  },
});
expectTypeOf(order).toEqualTypeOf<Workflow<{ id: string }, number>>();

const run = await runtime.run(order, { id: "7" });
if (run.status === "SUCCEEDED") expectTypeOf(run.output).toEqualTypeOf<number>();
// @ts-expect-error The id is text.
await runtime.run(order, { id: 7 });

agent({ name: "desk", model: "openai/gpt-5", agents: [order] });
graph({
  name: "orders",
  tasks: { one: { agent: order, input: () => ({ id: "7" }) } },
  merge: ({ one }) => expectTypeOf(one).toEqualTypeOf<number>(),
});
