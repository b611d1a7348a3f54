import { type Agent, agent, type Hooks, type RunInfo } from "troupe";
import { expectTypeOf } from "vitest";
import { z } from "zod";

interface Db {
  find(id: string): number;
}
declare const db: Db;
const model = "openai/any";

const desk = agent({
  name: "desk",
  dependencies: { db, limit: 5, later: async () => new Date(), user: ({ userId }) => ({ id: userId }) },
  model: ({ dependencies }) => `openai/size-${dependencies.limit.toFixed()}`,
  instructions({ dependencies }) {
    expectTypeOf(dependencies.db).toEqualTypeOf<Db>();
    expectTypeOf(dependencies.later).toEqualTypeOf<Date>();
    expectTypeOf(dependencies.user).toEqualTypeOf<{ id: string | undefined }>();
    // @ts-expect-error There is no such dependency.
    return dependencies.bd;
  },
  cache: { key: ({ dependencies }) => dependencies.user.id },
  hooks: {
    pre: [(_, { dependencies }) => void dependencies.db.find("7")],
    post: [(answer, { dependencies }) => answer.slice(0, dependencies.limit)],
    beforeTool: [({ tool }, { dependencies }) => dependencies.db.find(tool)],
    afterTool: [({ result }, { dependencies }) => result ?? dependencies.later.getTime()],
  },
});

// What needs no run is typed wherever it stands.
agent({
  name: "late",
  model,
  instructions: ({ dependencies }) => `${dependencies.db.find("7")} ${dependencies.user}`,
  dependencies: { db: () => db, user: ({ userId }) => userId },
});

// Hooks and instructions that know nothing of the dependencies still fit.
declare const shared: Hooks<unknown, string>;
declare const instructions: (run: RunInfo) => string;
agent({ name: "shared", model, dependencies: { db }, hooks: shared, instructions });
agent({ name: "none", model, instructions: ({ dependencies }) => `${dependencies.anything}` });

export const all: Agent[] = [desk];
export const plain: Agent<unknown, string> = desk;

const terse = desk.with({ instructions: ({ dependencies }) => `At most ${dependencies.limit.toFixed()} words.` });
expectTypeOf(terse).toEqualTypeOf(desk);
export const typed: Agent<unknown, { ok: boolean }> = desk.with({ outputSchema: z.object({ ok: z.boolean() }) });
// @ts-expect-error Its output is still text.
export const wrong: Agent<unknown, number> = terse;
// @ts-expect-error There is no such option.
desk.with({ instruction: "Be brief." });
