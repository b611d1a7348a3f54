import { agent, sqliteStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { project } from "../support/cli.ts";
import { refusal, served } from "../support/http.ts";
import { scratchStorePath, start } from "../support/world.ts";

const usage = { inputTokens: 10, outputTokens: 2 };
const desk = agent({
  name: "desk",
  tools: [tool({ name: "refund", needsApproval: true, execute: () => "paid" })],
  model: scriptedModel([{ toolCalls: [{ name: "refund" }], usage }]),
});

async function fill(runtime) {
  for (const [tenantId, userId] of [
    ["a", "ann"],
    ["a", "bob"],
    ["b", "ann"],
    [undefined, "ann"],
  ]) {
    const id = `${tenantId}-${userId}`;
    await runtime.run(desk, `Secret of ${id}`, { id, tenantId, userId, sessionId: "s" });
  }
}

test("over HTTP a user gets their own, wider scopes their tenant's, and the operator all", async () => {
  const users = {
    ann: { tenantId: "a", userId: "ann" },
    boss: { tenantId: "a", userId: "boss", scopes: ["runs:approve", "usage:read"] },
    plain: { userId: "ann", scopes: ["usage:read"] },
  };
  const authenticate = (request) => users[request.headers.get("authorization").slice("Bearer ".length)];
  const { runtime, ann, boss, operator, as } = await served([desk], { authenticate });
  await fill(runtime);
  const ids = async (who, query) => (await who.get(`/v1/runs?${query}`)).body.runs.map(({ id }) => id);
  const spent = async (who, query = "") => (await who.get(`/v1/usage?by=tenantId,userId&${query}`)).body.usage;

  expect(await ids(ann, "text=secret&since=2020-01-01")).toEqual(["a-ann"]);
  expect(await ids(boss, "waiting=true&order=oldest")).toEqual(["a-ann", "a-bob"]);
  expect(await ids(boss, "waiting=true&text=secret")).toEqual([]);
  expect(await ids(operator, "tenantId=b&roots=true&sessionId=s")).toEqual(["b-ann"]);
  expect(await spent(ann)).toEqual([{ ...users.ann, ...usage }]);
  expect(await spent(boss)).toMatchObject([{ userId: "ann" }, { userId: "bob" }]);
  expect(await spent(as("plain"))).toEqual([{ userId: "ann", ...usage }]);
  expect(await spent(operator)).toHaveLength(4);
  expect((await ann.get("/v1/sessions")).body.sessions).toMatchObject([{ sessionId: "s", title: "Secret of a-ann" }]);
  expect((await operator.get("/v1/sessions?tenantId=a&userId=bob")).body.sessions).toHaveLength(1);
  for (const path of ["runs", "usage", "sessions"]) {
    expect(await boss.get(`/v1/${path}?tenantId=b`)).toMatchObject(refusal(403, "FORBIDDEN"));
    expect(await ann.get(`/v1/${path}?userId=bob`)).toMatchObject(refusal(403, "FORBIDDEN"));
  }
  for (const path of ["runs?since=soon", "runs?waiting=1", "usage?by=colour"])
    expect((await ann.get(`/v1/${path}`)).status).toBe(400);
});

test("a session whose runs `authorize` hides is not listed", async () => {
  const { ann, runtime } = await served([desk], { authorize: (_, __, run) => run.sessionId !== "hidden" });
  for (const sessionId of ["shown", "hidden"]) await runtime.run(desk, "Hi", { userId: "ann", sessionId });
  expect((await ann.get("/v1/sessions")).body.sessions).toMatchObject([{ sessionId: "shown" }]);
});

test("troupe runs filters, and troupe usage prints a table", async () => {
  const path = scratchStorePath();
  await fill(await start({ agents: [desk], store: sqliteStore(path) }));
  const { troupe } = project();
  const [runs, spent] = await Promise.all([
    troupe("runs", "--store", path, "--json", "--tenant", "a", "--waiting", "--text", "BOB", "--since", "2020-01-01"),
    troupe("usage", "--store", path, "--by", "tenantId"),
  ]);
  expect(JSON.parse(runs.stdout).runs).toMatchObject([{ id: "a-bob" }]);
  expect(
    spent.stdout
      .trim()
      .split("\n")
      .map((line) => line.split(/ +/)),
  ).toEqual([
    ["TENANT", "INPUT", "OUTPUT", "COST"],
    ["-", "10", "2", "-"],
    ["a", "20", "4", "-"],
    ["b", "10", "2", "-"],
  ]);
}, 60_000);
