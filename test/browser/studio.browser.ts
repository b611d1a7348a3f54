import { once } from "node:events";
import { readdirSync } from "node:fs";
import { agent, graph, workflow } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test, vi } from "vitest";
import { agentFile, project } from "../support/cli.ts";
import { calling, sharedStudio } from "./studio.ts";

const { open, studioOn } = sharedStudio();

/** Runs of the same millisecond have no order. */
const laterThan = ({ updatedAt }) => vi.waitUntil(() => Date.now() > Date.parse(updatedAt));

function linkOf({ child }) {
  return new Promise<string>((found) => child.stdout.once("data", (text) => found(/http\S+/.exec(text)?.[0] ?? text)));
}

test("a run is started, watched, approved and forked, and pays once", async () => {
  const folder = project({
    "desk.ts": agentFile('[paying(4200), "Refunded.", "Sorry again."]', "needsApproval: true"),
  });
  const { page, press, sees, requests } = await open(await linkOf(folder.begin("dev", "desk.ts", "--port", "0")));
  await sees("No runs yet");
  expect(page.url()).not.toContain("token");

  await page.keyboard.press("c");
  await page.getByLabel("Message").fill("Refund order 7");
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name: "Open run" }).click();
  await page.locator(".node.current.paused").waitFor();
  await page.getByLabel("Reason").press("Enter");
  expect(folder.ledger()).toEqual([]);

  await press("Approve");
  await page.locator(".node.current.succeeded").waitFor();
  await page.locator(".message.assistant", { hasText: "Refunded." }).waitFor();
  await sees("Then it succeeded: paid");
  const asked = () => requests.filter((url) => url.includes("/v1/runs/")).length;
  await page.waitForTimeout(500);
  const before = asked();
  await page.waitForTimeout(1500);
  expect(asked()).toBe(before);

  await press("Fork");
  await page.getByLabel("A message for the model").fill("Apologise");
  await page.keyboard.press("Enter");
  await sees("forked from an earlier run");
  await sees("Sorry again.");
  expect(folder.ledger()).toEqual([{ cents: 4200 }]);
});

test("the demo shows costs and an unknown outcome, and leaves nothing behind", async () => {
  const folder = project();
  const demo = folder.begin("demo", "--studio");
  const { page, press, sees } = await open(await linkOf(demo));
  await sees("$0.00");
  await page.getByLabel("Search").fill("chipped");
  await vi.waitFor(async () => expect(await page.locator("tbody tr").count()).toBe(1), 10_000);
  await page.getByRole("link", { name: "Inbox" }).click();
  await sees("cannot tell whether it took effect");
  await press("It happened");
  await sees("Reported as done by operator");
  demo.child.kill("SIGINT");
  expect((await demo.ended).code).toBe(0);
  await sees("The server does not answer");
  expect(readdirSync(folder.cwd)).toEqual(["node_modules"]);
});

test("markup from users, models and tools is shown as text", async () => {
  const markup = '<img src="/planted"><b id="planted">bold</b>';
  const desk = calling({ needsApproval: true, execute: () => markup }, { markup, cents: "\u202e001" }, markup);
  const { page, runtime, go, press, sees } = await studioOn(desk);
  const { id } = await runtime.run(desk, markup, { userId: markup });
  for (const path of ["", "inbox", `runs/${id}`]) {
    await go(path);
    await sees(markup);
    expect(await page.locator("img, #planted").count()).toBe(0);
  }
  await sees("\\u202e001");
  await press("Approve");
  await page.locator(".message.assistant > .value", { hasText: markup }).waitFor();
  expect(await page.locator(".call .value").last().textContent()).toBe(markup);
  expect(await page.locator("img, #planted").count()).toBe(0);
});

test("the inbox counts all that waits, and begins with the longest wait", async () => {
  const desk = calling({ needsApproval: true });
  const boss = graph({ name: "boss", tasks: { ask: { agent: desk } } });
  const { page, runtime, go, sees } = await studioOn(boss, desk);
  const first = await runtime.run(desk, "The first request");
  await laterThan(first);
  await Promise.all(Array.from({ length: 110 }, () => runtime.run(boss, "Later")));
  await go("inbox");
  await sees("111 waiting");
  expect(await page.locator("form.pending").first().textContent()).toContain("The first request");
  await page.getByRole("button", { name: "Show more" }).press("Enter");
  await page.locator("form.pending").nth(60).waitFor();

  await page.route("**/v1/runs?*cursor=*", (route) => route.abort());
  await runtime.cancel(first.id);
  await sees("110 waiting");
});

test("a search combines words, user and status, and goes on to the next page", async () => {
  const desk = calling({});
  const { page, runtime, go, sees } = await studioOn(desk);
  await laterThan(await runtime.run(desk, "A chipped Teapot", { userId: "ann@shop.example" }));
  await Promise.all(Array.from({ length: 51 }, () => runtime.run(desk, "A mug", { userId: "ann@shop.example" })));
  await go("?status=SUCCEEDED&q=ANN");
  await page.getByRole("link", { name: "Older runs" }).click();
  await sees("chipped");
  await page.getByLabel("Search").fill("teapot user:ann@shop.example");
  await expect.poll(() => page.locator("tbody tr").count(), { timeout: 10_000 }).toBe(1);
});

test("a chat keeps its focus, outlives a reload, and makes one run of a message that is sent again", async () => {
  const { page, runtime, go, press, sees } = await studioOn(calling({ needsApproval: true }));
  await go("chat");
  await page.route("**/v1/runs", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await page.getByLabel("Message").fill("Refund it");
  await press("Send");
  await sees("does not answer");
  await press("Send");
  await expect.poll(() => page.getByLabel("Message").inputValue(), { timeout: 10_000 }).toBe("");
  await page.keyboard.type("order");
  expect(await page.getByLabel("Message").inputValue()).toBe("order");
  await page.reload();
  await go("inbox");
  await go("chat");
  await sees("needs approval");
  await press("Stop");
  await sees("Not answered");
  expect((await runtime.list()).runs).toMatchObject([{ input: "Refund it", status: "CANCELLED" }]);
});

test("a paused run is steered and cancelled", async () => {
  const desk = calling({ needsApproval: true });
  const { page, runtime, go, press } = await studioOn(desk);
  await go(`runs/${(await runtime.run(desk, "Go")).id}`);
  await press("Steer");
  await page.getByLabel("Message").fill("Be brief");
  await press("Steer");
  await page.getByText("Stored for the model").waitFor();
  await press("Cancel run");
  await press("Cancel run");
  await page.locator(".node.current.cancelled").waitFor();
});

test("a task that writes runs again only after a second yes", async () => {
  const execute = vi.fn(() => "paid in full");
  const payout = graph({ name: "payout", tasks: { pay: { execute } } });
  const { page, runtime, go, press, sees } = await studioOn(payout);
  await go(`runs/${(await runtime.run(payout, "Go")).id}`);
  await page.getByLabel("Task", { exact: true }).selectOption("pay");
  await press("Run again alone");
  await press("Run again alone");
  await page.getByLabel("a write may happen twice").press("Space");
  expect(await page.getByRole("alert").textContent()).not.toContain("repeatEffects");
  expect(execute).toHaveBeenCalledTimes(1);
  await press("Run again alone");
  await sees("forked from an earlier run");
  await vi.waitFor(() => expect(execute).toHaveBeenCalledTimes(2));
});

test("broken links and a missing token say what is wrong", async () => {
  const { go, sees, server } = await studioOn(calling({}));
  await go("runs/none");
  await sees('There is no run "none"');
  await go("runs/%E0%A");
  await sees("There is no such page");
  const stranger = await open(server.url);
  for (const [token, refusal] of [
    ["abc…", "not a whole token"],
    ["wrong", "does not accept"],
  ]) {
    await stranger.page.getByLabel("Token").fill(token);
    await stranger.press("Open");
    await stranger.sees(refusal);
  }
  await stranger.page.getByLabel("Token").fill(server.token);
  await stranger.press("Open");
  await stranger.sees("No runs yet");
  await stranger.page.goto(`${server.url}/#token=stale`);
  await stranger.page.waitForURL(/#\/$/);
  await stranger.page.reload();
  await stranger.sees("No runs yet");
});

test("a task's state and a model's words are shown while they are under way", async () => {
  const stop = new AbortController();
  const model = scriptedModel(async (_, { onText }) => {
    const words = setInterval(onText, 50, "word ");
    await once(stop.signal, "abort");
    clearInterval(words);
    return { text: "All said.", deltas: [] };
  });
  const report = graph({ name: "report", tasks: { draft: { agent: agent({ name: "writer", model }) } } });
  const { page, runtime, go, sees } = await studioOn(report);
  await go(`runs/${(await runtime.spawn(report, "Go")).id}`);
  await page.locator("button.node.running").click();
  await page.getByRole("link", { name: "Open its run" }).click();
  await sees("word word");
  stop.abort();
  await sees("All said.");
  await page.getByRole("link", { name: "parent run" }).click();
  await page.locator("button.node.succeeded").waitFor();
});

test("a key that is pressed the moment the page is drawn is followed", async () => {
  const { page, sees } = await studioOn(calling({}));
  await sees("No runs yet");
  await page.addInitScript(() => {
    const observer = new MutationObserver(() => {
      if (!document.querySelector("header.top")) return;
      observer.disconnect();
      document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "c", bubbles: true }));
    });
    observer.observe(document, { childList: true, subtree: true });
  });
  await page.reload();
  await page.getByLabel("Message").waitFor();
  expect(page.url()).toMatch(/#\/chat\?session=/);
});

test("a workflow shows its steps and waits, and only its approval is in the inbox", async () => {
  const order = workflow({
    name: "order",
    async run(_, context) {
      await context.step("send invoice", () => "invoice 7");
      await Promise.all([context.receive("paid"), context.sleep("cool-off", 86_400_000), context.approve("ship")]);
    },
  });
  const { runtime, page, go, press, sees } = await studioOn(order);
  const { id } = await runtime.run(order, "7");
  await go("inbox");
  await sees("needs approval");
  expect(await page.locator("form.pending").count()).toBe(1);
  await press("Approve");
  await sees("Nothing is waiting");

  await go(`runs/${id}`);
  await sees("paid waits for a signal");
  await sees("cool-off sleeps until");
  await page.getByLabel("Task", { exact: true }).selectOption("send invoice");
  await sees("invoice 7");
  expect(await page.locator("form.pending").count()).toBe(0);
  expect(await page.getByRole("button", { name: "Run again alone" }).count()).toBe(0);
  expect(await page.getByRole("button", { name: "Steer" }).count()).toBe(0);
  await press("Send signal");
  await page.keyboard.press("Enter");
  await page.getByText("paid waits for a signal").waitFor({ state: "detached" });
});
