import { once } from "node:events";
import { readdirSync } from "node:fs";
import { agent, createRuntime, graph, memoryStore, tool, workflow } from "troupe";
import { serve } from "troupe/server";
import { scriptedModel } from "troupe/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { agentFile, project } from "../support/cli.ts";
import { sharedBrowser } from "./chromium.ts";

const open = sharedBrowser();

function linkOf({ child }) {
  return new Promise<string>((found) => child.stdout.once("data", (text) => found(/http\S+/.exec(text)?.[0] ?? text)));
}

async function studioOn(...agents) {
  const runtime = await createRuntime({ agents, store: memoryStore() });
  const server = await serve(runtime);
  onTestFinished(() => server.close().then(() => runtime.close({ drainMs: 0 })));
  const studio = await open(`${server.url}/#token=${server.token}`);
  return { ...studio, runtime, server, go: (path: string) => studio.page.goto(`${server.url}/#/${path}`) };
}

/** An agent that calls its one tool and then says `answer`. */
function calling(options, args = {}, answer = "Done.") {
  const act = tool({ name: "act", inputSchema: z.looseObject({}), execute: () => "ok", ...options });
  return agent({ name: "desk", tools: [act], model: scriptedModel([{ toolCalls: [{ name: "act", args }] }, answer]) });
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
  await page.getByText("may or may not").waitFor({ state: "detached" });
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
  await page.locator(".message.assistant", { hasText: markup }).waitFor();
  expect(await page.locator(".call .value").last().textContent()).toBe(markup);
  expect(await page.locator("img, #planted").count()).toBe(0);
});

test("a form sends required text that is empty, and leaves out what is optional", async () => {
  const execute = vi.fn((_, { userInput }) => userInput);
  const needsInput = z.object({ floor: z.string(), note: z.string().optional(), boxes: z.int(), heavy: z.boolean() });
  const desk = calling({ needsInput, execute });
  const { page, runtime, go, press, sees } = await studioOn(desk);
  await runtime.run(desk, "Collect it");
  await go("inbox");
  await page.getByLabel("boxes").fill("02");
  await page.getByLabel("heavy").selectOption("false");
  await press("Send");
  await sees("Nothing is waiting");
  await vi.waitFor(() => expect(execute).toHaveReturnedWith({ floor: "", boxes: 2, heavy: false }));
});

test("the inbox reaches the oldest question behind pages of newer ones, and a double click answers only that", async () => {
  const desk = calling({ needsApproval: true });
  const boss = graph({ name: "boss", tasks: { ask: { agent: desk } } });
  const { page, runtime, go, press, sees } = await studioOn(boss, desk);
  await runtime.run(desk, "First", { userId: "the-first" });
  await Promise.all(Array.from({ length: 80 }, () => runtime.run(boss, "Later")));
  await go("inbox");
  await press("Show older");
  await sees("the-first");
  expect(await page.locator("form.pending").count()).toBe(81);

  // A double click whose second half comes when the next card has taken the place of the first.
  await page.getByRole("button", { name: "Approve" }).first().click();
  await page.getByText("the-first").waitFor({ state: "detached" });
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await page.waitForTimeout(500);
  expect(await page.locator("form.pending").count()).toBe(80);
});

test("a paused run is steered and cancelled", async () => {
  const desk = calling({ needsApproval: true });
  const { page, runtime, go, press } = await studioOn(desk);
  await go(`runs/${(await runtime.run(desk, "Go")).id}`);
  await press("Steer");
  await page.getByLabel("Message").fill("Be brief");
  await press("Steer");
  await page.getByRole("dialog").waitFor({ state: "detached" });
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
  await page.getByLabel("a write may happen twice").check();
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
  await stranger.page.getByLabel("Token").fill(server.token);
  await stranger.press("Open");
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
  expect(page.url()).toMatch(/#\/chat$/);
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
});
