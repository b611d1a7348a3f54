import { type Agent, type Graph, graph, type TaskSlot } from "troupe";
import { expectTypeOf } from "vitest";
import { z } from "zod";

declare const writer: Agent<string, string>;
const inner = graph({ name: "inner", tasks: { one: { execute: () => 1 } }, merge: ({ one }) => one > 0 });

const typed = graph({
  name: "typed",
  inputSchema: z.object({ order: z.number() }),
  tasks: {
    order: { execute: async ({ input }) => input.order },
    note: { after: ["order"], agent: writer, input: ({ results }) => `${results.order}` },
    nested: { graph: inner },
    lines: { each: ({ input }) => [input.order], execute: ({ index }) => `line ${index}` },
    maybe: { when: ({ input }) => input.order > 1, execute: () => new Date() },
    extra: { optional: true, execute: () => new Date() },
    rival: { execute: () => new Date() },
    first: { afterAny: ["rival"], execute: () => new Date() },
  },
  merge(results) {
    expectTypeOf(results.order).toEqualTypeOf<number>();
    expectTypeOf(results.note).toEqualTypeOf<string>();
    expectTypeOf(results.nested).toEqualTypeOf<boolean>();
    expectTypeOf(results.lines).toEqualTypeOf<string[]>();
    expectTypeOf(results.maybe).toEqualTypeOf<Date | undefined>();
    expectTypeOf(results.extra).toEqualTypeOf<Date | undefined>();
    expectTypeOf(results.rival).toEqualTypeOf<Date | undefined>();
    expectTypeOf(results.first).toEqualTypeOf<Date>();
    // @ts-expect-error There is no such task.
    results.odrer;
    return results.note;
  },
});
expectTypeOf(typed).toEqualTypeOf<Graph<{ order: number }, string>>();

// @ts-expect-error There is no such task.
graph({ name: "typo", tasks: { a: { execute: () => 1 }, b: { after: ["c"], execute: () => 2 } } });
// @ts-expect-error There is no such task.
graph({ name: "typo", tasks: { a: { execute: () => 1 }, b: { after: ["a"], execute: ({ results }) => results.c } } });

graph({ name: "made", tasks: Object.fromEntries(["a"].map((name) => [name, { after: [name], execute: () => 1 }])) });

graph({
  name: "siblings",
  tasks: {
    order: { execute: async () => ({ total: 7 }) },
    note: { agent: writer },
    notes: { each: () => [1], agent: writer },
    extra: { optional: true, execute: () => 1 },
    stated: { execute: ({ input }: TaskSlot<string>) => input.length },
    inferred: { after: ["order"], execute: ({ results }) => results.order.total },
    last: {
      after: ["order", "note", "notes", "extra", "stated", "inferred"],
      execute({ results }) {
        expectTypeOf(results.order).toEqualTypeOf<{ total: number }>();
        expectTypeOf(results.note).toEqualTypeOf<string>();
        expectTypeOf(results.notes).toEqualTypeOf<string[]>();
        expectTypeOf(results.extra).toEqualTypeOf<number | undefined>();
        expectTypeOf(results.stated).toEqualTypeOf<number>();
        return results.inferred.toFixed();
      },
    },
  },
});
