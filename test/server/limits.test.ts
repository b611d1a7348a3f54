import { agent, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { toJson } from "../../src/base/json.ts";
import { refusal, served } from "../support/http.ts";

const refund = tool({ name: "refund", needsApproval: true, execute: () => "Paid." });
/** It calls `refund` with its input as the arguments, and answers with all that it has been told since. */
const desk = agent({
  name: "desk",
  tools: [refund],
  model: scriptedModel([
    ({ messages }) => ({ toolCalls: [{ name: "refund", arguments: messages.at(-1).content }] }),
    ({ messages }) =>
      messages
        .slice(messages.findIndex(({ role }) => role === "tool"))
        .map(({ content }) => content)
        .join(" "),
  ]),
});
const nested = (depth) => `{"note":${"[".repeat(depth)}${"]".repeat(depth)}}`;

test("a steering message that is sent again with its key is read once", async () => {
  const { ann, runtime } = await served([desk]);
  const { id, pending } = (await ann.run({ input: "{}" })).body;
  const steer = () => ann.post(`/v1/runs/${id}/steer`, { text: "Hurry.", key: "m1" });
  await Promise.all([steer(), steer(), runtime.steer(id, "Hurry.", { key: "m1" })]);
  await runtime.steer(id, "Please.", { key: "m2" });

  expect((await runtime.resume(id, { [pending[0].id]: { approve: true } })).output).toBe("Paid. Hurry. Please.");
  expect((await steer()).status).toBe(200);
});

test("steering is refused once its messages come to maxInputBytes, and the run goes on", async () => {
  const { ann, runtime } = await served([desk], {}, { maxInputBytes: 10 });
  const { id, pending } = (await ann.run({ input: "{}" })).body;
  const steer = () => ann.post(`/v1/runs/${id}/steer`, { text: "Hurry." });
  expect((await steer()).status).toBe(200);
  expect(await steer()).toMatchObject(refusal(413, "RUN_TOO_LARGE"));
  expect((await runtime.get(id)).pending).toEqual(pending);
});

test("arguments that are nested too deeply go back to the model, and the approvers' list still works", async () => {
  const { ann, bob, boss } = await served([desk]);
  await ann.run({ input: nested(990) });
  expect((await bob.run({ input: nested(6000) })).body.output).toContain("nested more than 1000 levels");
  expect((await boss.get("/v1/runs?status=PAUSED")).body.runs).toMatchObject([{ userId: "ann" }]);
});

test("a reply is written whatever the depth of what is stored", () => {
  expect(toJson({ args: JSON.parse(nested(20_000)), next: 1 })).toMatch(/"\[too deep\]"\]+\},"next":1\}$/);
});

test("an integer that parsing would round is refused, and passes as a string", async () => {
  const { ann, runtime } = await served([desk]);
  const post = (path, body) => ann.send(path, { method: "POST", body });
  const refused = await post("/v1/runs", '{"agent":"desk","input":{"order":1234567890123456789}}');
  expect({ status: refused.status, body: await refused.json() }).toMatchObject(refusal(400, "INVALID_REQUEST"));
  expect((await runtime.list()).runs).toEqual([]);

  const { id, pending } = (await ann.run({ input: '{"order":"1234567890123456789"}' })).body;
  expect(pending).toMatchObject([{ args: { order: "1234567890123456789" } }]);
  const answers = `{"answers":{"${pending[0].id}":{"approve":true,"args":{"order":1234567890123456789}}}}`;
  expect(await (await post(`/v1/runs/${id}/resume`, answers)).text()).toContain("Write it as a string");
});
