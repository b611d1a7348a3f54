import { once } from "node:events";
import { agent, graph, TroupeError, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { gate } from "../support/world.ts";
import { calling, sharedStudio } from "./studio.ts";

const { studioOn } = sharedStudio();
const never = (_, { signal }) => once(signal, "abort");

test("an edit changes only what was touched, and stays where it is while others answer", async () => {
  const execute = vi.fn((args) => args);
  const inputSchema = z.object({
    cents: z.int(),
    currency: z.enum(["USD", "JPY"]).default("USD"),
    notify: z.boolean().optional(),
    memo: z.string().nullable().default("standard"),
  });
  const args = { cents: 6500, currency: "JPY", notify: false, memo: null };
  const desk = calling({ needsApproval: true, inputSchema, execute }, args);
  const { page, runtime, go, press, sees } = await studioOn(desk);
  const first = await runtime.run(desk, "First");
  await go("inbox");
  await sees("First");
  await runtime.run(desk, "Second");
  await sees("Second");
  await press("Edit");
  const cents = page.getByLabel("cents");
  await cents.fill("3000");
  await sees("cents: 6500 → 3000");
  expect(await page.getByLabel("currency").inputValue()).toBe('"JPY"');
  const place = await cents.boundingBox();

  await runtime.resume(first.id, { [first.pending[0].id]: { approve: false, reason: "A twin" } }, { by: "ann" });
  await sees("Rejected by ann: A twin");
  expect(await cents.boundingBox()).toEqual(place);
  expect(await cents.evaluate((field) => field === document.activeElement)).toBe(true);
  await press("Approve with changes");
  await sees("Then it succeeded");
  expect(execute.mock.results.map(({ value }) => value)).toEqual([{ ...args, cents: 3000 }]);
});

test("an edit stays while another call of the same child is answered and made", async () => {
  const first = gate<string>();
  const execute = vi.fn(({ cents }) => (cents === 1 ? first.opened : "paid"));
  const pay = tool({ name: "pay", inputSchema: z.object({ cents: z.int() }), needsApproval: true, execute });
  const toolCalls = [1, 6500].map((cents) => ({ name: "pay", args: { cents } }));
  const desk = agent({ name: "desk", tools: [pay], model: scriptedModel([{ toolCalls }, "Done."]) });
  const team = graph({ name: "team", tasks: { ask: { agent: desk } } });
  const { page, runtime, go, press, sees } = await studioOn(team);
  const { id, pending } = await runtime.run(team, "Pay");
  await go("inbox");
  await press("Edit");
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.type("3000");
  await runtime.resume(id, { [pending[0].id]: { approve: true } }, { wait: false });
  await sees("The run is going on");
  first.open("paid");
  await sees("Then it succeeded");
  await press("Approve with changes");
  await runtime.wait(id, { until: "ended" });
  expect(execute.mock.calls.map(([args]) => args)).toEqual([{ cents: 1 }, { cents: 3000 }]);
});

test("eight answers are all sent while their calls are still going", async () => {
  const execute = vi.fn(never);
  const desk = calling({ needsApproval: true, execute });
  const { page, runtime, go, press, sees } = await studioOn(desk);
  await Promise.all(Array.from({ length: 8 }, () => runtime.run(desk, "Pay")));
  await go("inbox");
  await sees("8 waiting");
  for (let n = 0; n < 8; n++) {
    await press("Approve");
    await page.locator(".note").nth(n).waitFor();
  }
  await vi.waitFor(() => expect(execute).toHaveBeenCalledTimes(8), 10_000);
});

test("an external result cannot be empty, and may have several lines", async () => {
  const desk = calling({ execute: undefined, external: true });
  const { page, runtime, go, press, sees } = await studioOn(desk);
  const { id } = await runtime.run(desk, "Look");
  await go("inbox");
  await press("Send result");
  await sees("Write the result");
  await page.getByLabel("The result").pressSequentially("One\nTwo");
  await press("Send result");
  await runtime.wait(id, { until: "ended" });
  expect((await runtime.messages(id))[2].content).toBe("One\nTwo");
});

test("a card that has just moved under the pointer takes no click until it has settled", async () => {
  const desk = calling({ needsApproval: true });
  const { page, runtime, go, requests, sees } = await studioOn(desk);
  await runtime.run(desk, "Pay");
  await go("inbox");
  const approve = page.getByRole("button", { name: "Approve" });
  await approve.click({ trial: true });
  await approve.evaluate((button) => {
    document.querySelector("main").style.paddingTop = "200px";
    button.dispatchEvent(new MouseEvent("click", { detail: 1 }));
  });
  await approve.click({ trial: true });
  expect(requests.filter((url) => url.endsWith("/resume"))).toEqual([]);
  await approve.click();
  await sees("Approved by operator");
});

test("a form has a control for each kind of value, and insists on what is required", async () => {
  const execute = vi.fn((_, { userInput }) => userInput);
  const needsInput = z.object({
    order: z.string(),
    note: z.string().optional(),
    floor: z.string().nullable(),
    day: z.iso.date(),
    boxes: z.array(z.int()),
  });
  const desk = calling({ needsInput, execute });
  const { page, runtime, go, press, sees } = await studioOn(desk);
  await runtime.run(desk, "Collect it");
  await go("inbox");
  await page.locator("input[type=date]").fill("2027-04-03");
  await page.getByLabel("floor").fill("2nd");
  await press("Add an item");
  await page.getByLabel("boxes 1").fill("02");
  await press("Send");
  await page.getByLabel("order").pressSequentially("A7\n");
  await press("Send");
  await sees("Then it succeeded");
  expect(execute).toHaveReturnedWith({ order: "A7", floor: "2nd", day: "2027-04-03", boxes: [2] });
});

test("the loser of two answers is told who won, and that the payment then failed", async () => {
  const execute = () => Promise.reject(new TroupeError("TOOL_FAILED", "Card declined"));
  const desk = calling({ needsApproval: true, execute });
  const { page, runtime, go, press, sees } = await studioOn(desk);
  const { id, pending } = await runtime.run(desk, "Pay");
  await page.route("**/resume", async (route) => {
    await runtime.resume(id, { [pending[0].id]: { approve: true } }, { by: "ann" });
    await route.continue();
  });
  await go("inbox");
  await press("Reject");
  for (const text of ["came too late", "Approved by ann", /Then it failed.*Card declined/]) await sees(text);
});

test("a slow fork opens at once, and asking again, also after a lost reply, leads to the same one", async () => {
  const stop = new AbortController();
  let calls = 0;
  const model = scriptedModel(() => (calls++ === 0 ? "First." : once(stop.signal, "abort").then(() => "Second.")));
  const desk = agent({ name: "desk", model });
  const { page, runtime, go, press, sees } = await studioOn(desk);
  await go(`runs/${(await runtime.run(desk, "Go")).id}`);
  await page.route("**/fork", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  for (let round = 0; round < 2; round++) {
    await press("Fork");
    await page.getByLabel("A message for the model").fill("Again");
    await press("Fork");
    if (round === 0) await sees("does not answer").then(() => press("Fork"));
    await sees("forked from an earlier run");
    await page.goBack();
    await page.getByRole("region", { name: "Forks" }).waitFor();
  }
  stop.abort();
  expect((await runtime.list()).runs).toHaveLength(2);
});

test("with seven tabs on a running call, it is not called interrupted, and Cancel is sent", async () => {
  const desk = calling({ execute: never });
  const { page, runtime, go, press, sees } = await studioOn(desk);
  await go(`runs/${(await runtime.spawn(desk, "Go")).id}`);
  for (let n = 0; n < 6; n++) {
    const tab = await page.context().newPage();
    await tab.goto(page.url());
    await tab.locator(".call").waitFor();
  }
  await page.locator(".call summary").click();
  await sees("no result yet");
  await press("Cancel run");
  await press("Cancel run");
  await page.locator(".node.current.cancelled").waitFor();
});
