import { once } from "node:events";
import { agent, graph, TroupeError, tool, workflow } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { gate } from "../support/world.ts";
import { calling, sharedStudio } from "./studio.ts";

const { studioOn, studioWith } = sharedStudio();
const never = (_, { signal }) => once(signal, "abort");

test("a broken call is shown as it was written, and refused answers are shown as refused", async () => {
  const replies = [{ toolCalls: [{ name: "act", arguments: '{"cents": 5' }] }, "Soon", "Very soon", "Today"];
  const desk = calling({}).with({ outputSchema: z.object({ days: z.int() }), model: scriptedModel(replies) });
  const { page, runtime, go, sees } = await studioOn(desk);
  await go(`runs/${(await runtime.run(desk, "When?")).id}`);
  await sees("INVALID_OUTPUT");
  await sees("Today");
  expect(await page.locator(".call summary").textContent()).toBe('actfailed{"cents": 5');
  expect(await page.locator(".message.refused .value").allTextContents()).toEqual(replies.slice(1));
});

test("a run and its fork lead to each other, and both show the call and who approved it", async () => {
  const desk = calling({ needsApproval: true, execute: () => "paid in full" }, { cents: 6500 });
  const { page, runtime, go, sees } = await studioOn(desk);
  const { id, pending } = await runtime.run(desk, "Pay", { id: "first" });
  await runtime.resume(id, { [pending[0].id]: { approve: true } }, { by: "ann" });
  await runtime.fork(id, { id: "second" });
  await go("runs/first");
  await page.getByRole("region", { name: "Forks" }).getByRole("link", { name: "second" }).press("Enter");
  await sees("forked from an earlier run");
  await page.locator(".call", { hasText: "paid in full" }).waitFor();
  await page.getByRole("region", { name: "Decisions" }).getByText("Approved by ann").waitFor();
  await expect.poll(() => page.title()).toBe("desk second · Troupe Studio");
});

test("a hung server's run is not called running, and is again once the server answers", async () => {
  const desk = calling({ execute: never });
  const { page, runtime, go, sees } = await studioOn(desk);
  await go(`runs/${(await runtime.spawn(desk, "Go")).id}`);
  await page.locator("h1 .status.running").waitFor();
  const thaw = gate();
  await page.route("**/v1/**", (route) => thaw.opened.then(() => route.continue()).catch(() => {}));
  await sees("The server does not answer");
  expect(await page.locator(".status.running, .node.current").count()).toBe(0);
  thaw.open();
  await page.locator("h1 .status.running").waitFor();
});

test("live text goes on after a restart, without the words from before it", async () => {
  let word = "before ";
  const model = scriptedModel(async (_, { onText, signal }) => {
    const words = setInterval(onText, 50, word);
    await once(signal, "abort");
    clearInterval(words);
  });
  const { page, runtime, go, sees, restart } = await studioOn(agent({ name: "desk", model }));
  await go(`runs/${(await runtime.spawn("desk", "Go")).id}`);
  await sees("before before");
  word = "after ";
  await restart();
  await sees("after after");
  expect(await page.getByText("before").count()).toBe(0);
});

test("a steering message is kept in its field if the run ends meanwhile", async () => {
  const desk = calling({ needsApproval: true });
  const { page, runtime, go, press, sees } = await studioOn(desk);
  const { id } = await runtime.run(desk, "Go");
  await go(`runs/${id}`);
  await press("Steer");
  await page.keyboard.type("Be brief");
  await runtime.cancel(id);
  await page.locator(".node.current.cancelled").waitFor();
  await page.keyboard.press("Enter");
  await sees("can no longer be steered");
  expect(await page.getByLabel("Message").inputValue()).toBe("Be brief");
});

test("an unknown outcome shows its key and time, and leaving it tells the model that it did not happen", async () => {
  const execute = vi.fn((_, __) => Promise.reject(new TroupeError("OUTCOME_UNKNOWN", "No reply")));
  const desk = calling({ execute });
  const { runtime, go, press, sees } = await studioOn(desk);
  const { id } = await runtime.run(desk, "Pay");
  await go("inbox");
  await sees(execute.mock.calls[0][1].idempotencyKey);
  await sees(/\d:\d\d:\d\d/);
  await press("It did not: leave it");
  for (const text of ["Reported as not done by operator", "A person has checked"]) await sees(text);
  expect((await runtime.messages(id))[2].content).toContain("it did not happen");
});

test("the inbox does not open on what was answered a moment ago", async () => {
  const desk = calling({ needsApproval: true });
  const { page, runtime, sees } = await studioOn(desk);
  const { id, pending } = await runtime.run(desk, "Pay");
  await page.reload();
  await page.locator(".count").waitFor();
  await runtime.resume(id, { [pending[0].id]: { approve: true } });
  await page.keyboard.press("i");
  await sees("Nothing is waiting");
  expect(await page.locator(".place, .count").count()).toBe(0);
});

test("a request that expires leaves a note", async () => {
  const order = workflow({ name: "order", run: (_, { approve }) => approve("ship", {}, { expiresAfterMs: 4000 }) });
  const { runtime, go, sees } = await studioOn(order);
  await go("inbox");
  await runtime.run(order, "7");
  for (const text of ["expires in under a minute", "Not answered", "Nobody answered"]) await sees(text);
});

test("an approver works the inbox with their own token, and an owner is offered no approval", async () => {
  const desk = calling({
    needsApproval: true,
    execute: () => Promise.reject(new TroupeError("TOOL_FAILED", "Secret")),
  });
  const { runtime, openAs } = await studioOn(desk);
  await runtime.run(desk, "Secret request", { id: "first", userId: "ann" });
  const ann = await openAs("ann");
  await ann.go("runs/first");
  await ann.sees("Only an approver can answer this");
  expect(await ann.page.getByRole("main").getByRole("button").allTextContents()).toEqual(["Steer", "Cancel run"]);

  const boss = await openAs("boss");
  await boss.go("runs/first");
  await boss.sees("for ann");
  expect(await boss.page.getByRole("main").getByRole("button").allTextContents()).toEqual(["Approve", "Reject"]);
  await boss.page.keyboard.press("i");
  await boss.sees("1 waiting");
  await boss.press("Approve");
  for (const text of ["Approved by boss", "Then it failed."]) await boss.sees(text);
  expect(await boss.page.getByText("Secret").count()).toBe(0);
  await ann.sees(/Then it failed.*Secret/);
});

test("a signal carries its data, and is stored once when its reply is lost", async () => {
  const order = workflow({
    name: "order",
    run: async (_, { receive, approve }) => [
      await receive("paid"),
      await approve("ship"),
      await receive("paid", { timeoutMs: 1 }),
    ],
  });
  const { page, runtime, go, press, sees } = await studioOn(order);
  const { id } = await runtime.run(order, "7");
  await go(`runs/${id}`);
  await page.route("**/signal", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await press("Send signal");
  for (const [data, told] of [
    ["{cents", "must be valid JSON"],
    ['{"cents": 42}', "does not answer"],
    ['{"cents": 42}', "is stored"],
  ]) {
    await page.getByLabel("Data").fill(data);
    await page.keyboard.press("Enter");
    await sees(told);
  }
  await press("Approve");
  expect((await runtime.wait(id, { until: "ended" })).output).toEqual([
    { data: { cents: 42 } },
    { approve: true },
    undefined,
  ]);
});

test("a timeline puts each child where it was in time, and the board leaves children out", async () => {
  const slow = tool({ name: "slow", execute: () => new Promise((done) => setTimeout(done, 200, "ok")) });
  const worker = agent({
    name: "worker",
    tools: [slow],
    model: scriptedModel([{ toolCalls: [{ name: "slow" }] }, "Done."]),
  });
  const team = graph({ name: "team", tasks: { one: { agent: worker }, two: { agent: worker, after: ["one"] } } });
  const { page, runtime, go, sees } = await studioOn(team);
  await runtime.run(team, "Go", { id: "team" });
  await page.locator("tbody .status.succeeded").waitFor();
  expect(await page.locator("tbody a").allInnerTexts()).toEqual(["team"]);
  await go("runs/team");
  const bars = page.getByRole("region", { name: "Timeline" }).locator(".track span");
  await bars.nth(2).waitFor();
  const [whole, one, two] = await Promise.all([0, 1, 2].map((n) => bars.nth(n).boundingBox()));
  const edges = [whole.x, one.x, one.x + one.width, two.x + 1, two.x + two.width, whole.x + whole.width + 2];
  expect(edges).toEqual(edges.toSorted((a, b) => a - b));
  await sees("Input and output");
});

test("the overview has each schedule's next tick, and costs down to a tiny one", async () => {
  const model = scriptedModel(() => ({ text: "Hi", usage: { inputTokens: 10, outputTokens: 0 } }));
  const desk = agent({ name: "desk", model });
  const schedules = [{ name: "leap-day", cron: "0 12 29 2 *", agent: desk, input: "Go" }];
  const models = { scripted: { prices: { input: 1, output: 1 } } };
  const { page, runtime, go, sees } = await studioWith({ agents: [desk], schedules, models });
  const tenants = ["acme", "acme", ...Array.from({ length: 12 }, (_, n) => `shop${n}`)];
  await Promise.all(tenants.map((tenantId) => runtime.run(desk, "Go", { tenantId })));
  await go("overview");
  await sees("$0.00014 in all");
  await sees("3 others");
  const bars = await page.getByRole("region", { name: "Cost by tenant" }).getByRole("listitem").allTextContents();
  expect([bars[0], bars.at(-1)]).toEqual(["acme$0.00002", "3 others$0.00003"]);
  await page.getByRole("region", { name: "Cost by agent" }).getByText("desk").waitFor();
  await page.locator(`time[datetime="${runtime.schedules()[0].nextAt}"]`).waitFor();
});

test("a run that took too long is under Timeout, and one that failed otherwise is not", async () => {
  const desk = agent({ name: "desk", model: scriptedModel(never) });
  const odd = graph({
    name: "odd",
    tasks: { one: { effect: "read", execute: () => Promise.reject(new Error("No")) } },
  });
  const { page, runtime, go, sees } = await studioOn(desk, odd);
  await Promise.all([runtime.run(desk, "Too slow", { timeoutMs: 50 }), runtime.run(odd, "Broken")]);
  await sees("Broken");
  await go("?status=TIMEOUT");
  await expect.poll(() => page.locator("td.fill").allTextContents(), { timeout: 10_000 }).toEqual(["Too slow"]);
});

test("no page is wider than a phone, and no status is cut off", async () => {
  const long = "unbroken".repeat(30);
  const desk = calling({ needsApproval: true }, { long });
  const { page, runtime, go, sees } = await studioOn(desk);
  await runtime.run(desk, long, { id: long.slice(0, 100), userId: long.slice(0, 100) });
  await page.setViewportSize({ width: 360, height: 700 });
  for (const [path, text] of [
    ["", "unbroken"],
    ["inbox", "needs approval"],
    ["overview", "Cost by agent"],
    [`runs/${long.slice(0, 100)}`, "Lifecycle"],
  ]) {
    await go(path);
    await sees(text);
    const isCut = (boxes) => boxes.filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.textContent);
    expect(await page.locator("html, .node, .diagram").evaluateAll(isCut)).toEqual([]);
  }
});
