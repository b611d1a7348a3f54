import { once } from "node:events";
import { agent, TroupeError } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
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
  await sees("Rejected (A twin) by ann");
  expect(await cents.boundingBox()).toEqual(place);
  expect(await cents.evaluate((field) => field === document.activeElement)).toBe(true);
  await press("Approve with changes");
  await sees("Result:");
  expect(execute.mock.results.map(({ value }) => value)).toEqual([{ ...args, cents: 3000 }]);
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
  await sees("Result:");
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

test("a slow fork opens at once, and asking again leads to the same one", async () => {
  const stop = new AbortController();
  let calls = 0;
  const model = scriptedModel(() => (calls++ === 0 ? "First." : once(stop.signal, "abort").then(() => "Second.")));
  const desk = agent({ name: "desk", model });
  const { page, runtime, go, press, sees } = await studioOn(desk);
  await go(`runs/${(await runtime.run(desk, "Go")).id}`);
  for (let round = 0; round < 2; round++) {
    await press("Fork");
    await page.getByLabel("A message for the model").fill("Again");
    await press("Fork");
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
