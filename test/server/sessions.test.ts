import { agent, sqliteStore } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { chatDesk } from "../support/chat.ts";
import { refusal, served } from "../support/http.ts";
import { scratchStorePath } from "../support/world.ts";

const desk = agent({ name: "desk", model: scriptedModel(() => "Hello.") });
const titlesOf = async (user) => (await user.get("/v1/sessions")).body.sessions.map(({ title }) => title);
const remove = async (user) => (await user.send("/v1/sessions/s", { method: "DELETE" })).status;

test("its owner renames a session, and every replica lists the title", async () => {
  const path = scratchStorePath();
  const { ann, bob } = await served([desk], {}, { store: sqliteStore(path) });
  const replica = await served([desk], {}, { store: sqliteStore(path) });
  await ann.run({ sessionId: "s" });
  expect(await bob.post("/v1/sessions/s/rename", { title: "Mine" })).toMatchObject(refusal(404, "UNKNOWN_RUN"));
  expect(await ann.post("/v1/sessions/s/rename", { title: " " })).toMatchObject(refusal(400, "INVALID_REQUEST"));
  for (const title of ["Orders", "Order 7"]) await ann.post("/v1/sessions/s/rename", { title });
  await bob.run({ sessionId: "s" });
  expect([await titlesOf(replica.ann), await titlesOf(replica.bob)]).toEqual([["Order 7"], ["Hi"]]);
});

test.each(
  Object.entries({
    deleted: ({ ann }) => remove(ann),
    "forgotten with its user": ({ runtime }) => runtime.forget.user("ann"),
    pruned: ({ runtime }) => runtime.prune({ olderThanMs: 0 }),
  }),
)("a session that is %s loses its turns and its title", async (_, erase) => {
  const world = await served([desk]);
  const { ann } = world;
  await ann.run({ sessionId: "s" });
  await ann.post("/v1/sessions/s/rename", { title: "Order 7" });
  await erase(world);
  expect((await ann.get("/v1/ui/desk/s")).body.messages).toEqual([]);
  await ann.run({ sessionId: "s" });
  expect(await titlesOf(ann)).toEqual(["Hi"]);
});

test("only its owner deletes a session, if `authorize` agrees and no turn is unfinished", async () => {
  let denied = "cancel";
  const authorize = (_, action) => action !== denied;
  const { ann, bob } = await served([chatDesk({ refund: { needsApproval: true } }).desk], { authorize });
  const { body: paused } = await ann.run({ sessionId: "s" });
  expect([await remove(bob), await remove(ann)]).toEqual([404, 403]);
  denied = "";
  expect(await remove(ann)).toBe(409);
  await ann.post(`/v1/runs/${paused.id}/cancel`);
  expect(await remove(ann)).toBe(200);
  expect(await titlesOf(ann)).toEqual([]);
});

test("a user who deletes a session does not erase what it has cost", async () => {
  const usage = { inputTokens: 7, outputTokens: 3 };
  const { ann, runtime } = await served([desk.with({ model: scriptedModel([{ text: "Hello.", usage }]) })]);
  await ann.run({ sessionId: "s" });

  expect(await remove(ann)).toBe(200);

  expect(await runtime.usage({ by: ["userId"] })).toEqual([{ userId: "ann", ...usage }]);
  await runtime.forget.user("ann");
  expect(await runtime.usage({ by: ["userId"] })).toEqual([]);
});

test("the operator's sessions are those of no user", async () => {
  const { ann, operator } = await served([desk]);
  await ann.run({ sessionId: "s" });
  expect(await operator.post("/v1/sessions/s/rename", { title: "Mine" })).toMatchObject(refusal(404, "UNKNOWN_RUN"));
  expect(await remove(operator)).toBe(404);
  await operator.run({ sessionId: "s" });
  expect([await remove(operator), await titlesOf(ann)]).toEqual([200, ["Hi"]]);
});
